"""An average of many short fits of Gaussian mixtures, which fills cells better than any one."""
