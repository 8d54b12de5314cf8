// Conveniences only: every page works without this file.
"use strict";

for (const time of document.querySelectorAll("time")) {
  const style = { dateStyle: "medium", timeStyle: "short" };
  time.textContent = new Date(time.dateTime).toLocaleString([], style);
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

// Choices are stored as they are made, one request after another, so that a reload keeps them.
for (const form of document.querySelectorAll("form[data-keep]")) {
  let stored = Promise.resolve();
  let waiting = 0;
  form.addEventListener("change", (event) => {
    if (["search", "use_of_all"].includes(event.target.name)) return;
    const body = new FormData(form);
    body.set("keep", "");
    waiting += 1;
    const send = () => fetch(form.action, { method: "POST", body, keepalive: true });
    stored = stored.then(send).catch(() => {}).finally(() => (waiting -= 1));
  });
  // A late request would undo what a button then does.
  form.addEventListener("submit", (event) => {
    if (!waiting) return;
    event.preventDefault();
    stored.then(() => form.requestSubmit(event.submitter));
  });
  form.elements.search?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    form.elements.find.click();
  });
}

// The second click of a double click does nothing.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});
