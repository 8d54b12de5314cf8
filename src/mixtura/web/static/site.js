// Conveniences only: every page works without this file.
"use strict";

function localTime(text) {
  const day = { year: "numeric", month: "short", day: "numeric" };
  const hour = { hour: "numeric", minute: "2-digit", timeZoneName: "short" };
  return new Date(text).toLocaleString([], { ...day, ...hour });
}

for (const time of document.querySelectorAll("time")) time.textContent = localTime(time.dateTime);
for (const option of document.querySelectorAll("option[data-time]")) {
  option.text = option.text.replace(/[^·]*$/, ` ${localTime(option.dataset.time)}`);
}

// The server refuses an oversized upload unread, which a browser may show as a broken connection.
for (const input of document.querySelectorAll("input[data-limit]")) {
  input.addEventListener("change", () => {
    const tooLarge = input.files[0]?.size > Number(input.dataset.limit);
    input.setCustomValidity(tooLarge ? input.dataset.complaint : "");
    input.reportValidity();
  });
}

// Show a run's status, and say whether it is still worth asking.
async function refresh(badge, bar) {
  const response = await fetch(badge.dataset.status, { redirect: "manual" });
  if (response.status >= 500) throw new Error(response.statusText);
  if (!response.ok) return false;
  const status = await response.json();
  badge.textContent = status.label;
  badge.className = `state ${status.state}`;
  if (bar && status.active) {
    showStep(status.step);
    if (status.progress) bar.value = status.progress;
    else bar.removeAttribute("value");
  }
  return status.active;
}

function showStep(text) {
  const step = document.getElementById("step");
  // A screen reader announces every write, even of the same words.
  if (step.textContent !== text) step.textContent = text;
}

async function watch(badge) {
  const bar = document.querySelector("progress");
  for (let active = true; active; ) {
    await new Promise((resume) => setTimeout(resume, bar ? 500 : 2000));
    try {
      active = await refresh(badge, bar);
    } catch {
      if (bar) showStep("Waiting for the server to answer");
    }
  }
  if (bar) location.reload();
}

document.querySelectorAll("[data-status]").forEach(watch);

function showUses(form, { revision, count, rows }) {
  form.elements.revision.value = revision;
  for (const place of form.querySelectorAll("[data-count]")) {
    place.textContent = count.toLocaleString("en");
  }
  for (const row of form.querySelectorAll("[data-field]")) {
    row.classList.toggle("out", !rows[row.dataset.field]);
  }
}

// Choices are stored as they are made, one request after another, so that a reload keeps them.
// Until then the tab remembers them. If the sign-in has ended or another tab has changed the run,
// the page is loaded anew, and they are made again on top of what it shows.
for (const form of document.querySelectorAll("form[data-keep]")) {
  const unsaved = new Map(JSON.parse(sessionStorage.getItem(form.action)));
  const remember = () => sessionStorage.setItem(form.action, JSON.stringify([...unsaved]));
  const notice = document.getElementById("unsaved");
  const say = (text) => Object.assign(notice, { textContent: text, hidden: !text });
  let stored = Promise.resolve();
  let waiting = 0;

  async function send(restoring) {
    const body = new FormData(form);
    body.set("keep", "");
    const response = await fetch(form.action, { method: "POST", body, redirect: "manual" });
    if (!response.ok && response.status < 500 && !restoring) {
      location.assign(form.dataset.keep);
      return new Promise(() => {});
    }
    showUses(form, await response.json());
    for (const [name, value] of unsaved) if (body.get(name) === value) unsaved.delete(name);
    remember();
    say(restoring ? "This page was loaded anew, with your last choices. Check the others." : "");
  }

  function keep(restoring) {
    waiting += 1;
    stored = stored
      .then(() => send(restoring))
      .catch(() => say("Your last choices are not saved yet: the server did not take them."))
      .finally(() => (waiting -= 1));
  }

  for (const [name, value] of unsaved) {
    if (form.elements[name]) form.elements[name].value = value;
    else unsaved.delete(name);
  }
  if (unsaved.size) keep(true);
  form.addEventListener("change", ({ target }) => {
    if (["sought", "use_of_all"].includes(target.name)) return;
    unsaved.set(target.name, target.value);
    remember();
    keep(false);
  });
  // On a slow line a choice can be made before this script arrives.
  for (const option of form.querySelectorAll("option[selected]:not(:checked)")) {
    const list = option.closest("select");
    if (!unsaved.has(list.name)) list.dispatchEvent(new Event("change", { bubbles: true }));
  }
  // A late request would undo what a button then does.
  form.addEventListener("submit", (event) => {
    if (!waiting) return;
    event.preventDefault();
    stored.then(() => form.requestSubmit(event.submitter));
  });
  form.elements.sought?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    form.elements.find.click();
  });
}

// The second click of a double click does nothing.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});
