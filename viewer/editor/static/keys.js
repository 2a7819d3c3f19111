// Keyboard shortcuts, and the help that lists them.
import { chooseLabel, enlarge, goToDrawn, redo, save, setDiameter, suggest, swapLabel, TOOLS, undo } from "./actions.js";
import { store } from "./store.js";
import { nextCase } from "./tools.js";

export const KEY_HELP = {
  Drawing: [
    ["Drag", "Paint with the chosen label"],
    ["1 … 9, 0", "Choose an object, or the background"],
    ["X", "Swap object and background"],
    ["B, P, E, L, C", "Brush, pen, eraser, live-wire, crosshair"],
    ["[, ]", "Smaller, larger brush"],
    ["Enter, Esc", "Close, or drop, a live-wire contour"],
    ["Ctrl+Z, Ctrl+Y", "Undo, redo"],
    ["N", "Go where a stroke would help most"],
    ["Ctrl+S", "Save"],
    ["J", "In a batch: save, and open the next flagged case"],
    ["?", "This help"],
  ],
  Looking: [
    ["Wheel, ↑, ↓", "Next slice (Page keys: ten slices)"],
    ["←, →", "Next slice that has been drawn on"],
    ["Shift+move", "Bring the other slices to the pointer"],
    ["Click in 3D", "Bring the slices to that point"],
    ["Ctrl+wheel, +, -", "Zoom"],
    ["Space+drag", "Pan; so does the middle button"],
    ["Right drag", "Window (sideways) and level"],
    ["F", "Fit the pictures to their panes"],
    ["M", "Enlarge the pane under the pointer"],
    ["H", "Hold to hide strokes and outlines"],
  ],
};

const pane = () => store.panes[store.enlarged] ?? store.panes[store.active];
const toggleHelp = () => (store.showsHelp = !store.showsHelp);
const objects = () => store.status.labels.slice(0, -1);

function leaveTool() {
  store.panes.forEach((each) => each.wire.cancel());
  if (!TOOLS.some(({ name }) => name === store.tool)) Object.assign(store, { tool: "navigate", lasso: null });
}

const WITH_CONTROL = { z: (event) => (event.shiftKey ? redo() : undo()), y: redo, s: save };
const ALONE = {
  ...Object.fromEntries(TOOLS.map(({ name, key }) => [key.toLowerCase(), () => (store.tool = name)])),
  ...Object.fromEntries([..."123456789"].map((digit) => [digit, () => chooseLabel(objects()[digit - 1])])),
  0: () => chooseLabel(store.status.labels.at(-1)),
  x: swapLabel,
  n: suggest,
  j: nextCase,
  "[": () => setDiameter(store.diameter / 1.25),
  "]": () => setDiameter(store.diameter * 1.25),
  arrowup: () => pane().step(-1),
  arrowdown: () => pane().step(1),
  pageup: () => pane().step(-10),
  pagedown: () => pane().step(10),
  arrowleft: () => goToDrawn(pane(), -1),
  arrowright: () => goToDrawn(pane(), 1),
  "+": () => pane().zoomBy(1.25),
  "=": () => pane().zoomBy(1.25),
  "-": () => pane().zoomBy(0.8),
  f: () => store.panes.forEach((each) => each.fit()),
  m: () => enlarge(store.enlarged ?? (store.isOverSurface ? "surface" : pane().axis)),
  h: () => (store.isPeeking = true),
  " ": () => (store.isPanning = true),
  enter: () => store.panes.forEach((each) => each.wire.close()),
  backspace: () => store.panes.forEach((each) => each.wire.takeBack()),
  escape: leaveTool,
  "?": toggleHelp,
};
const IN_HELP = { escape: toggleHelp, "?": toggleHelp };

// Whether the focused control has a use of its own for the key.
function belongsTo(control, key) {
  if (control.matches("input[type=text], input[type=number], select")) return true;
  if (control.matches("aside input[type=range]") && /^(arrow|page)/.test(key)) return true;
  if (control.matches("input[type=range]") && ["arrowleft", "arrowright"].includes(key)) return true;
  return control.matches("button:focus-visible, input:focus-visible") && ["enter", " "].includes(key);
}

export function onKeyDown(event) {
  const key = event.key.toLowerCase();
  const hasControl = (event.ctrlKey || event.metaKey) && !event.altKey; // AltGr, as for [, reports both.
  const action = (store.showsHelp && key !== "s" ? IN_HELP : hasControl ? WITH_CONTROL : ALONE)[key];
  if (!action || (action !== save && !store.showsHelp && belongsTo(event.target, key))) return;
  event.preventDefault();
  event.stopPropagation();
  action(event);
}

export function onKeyUp({ key }) {
  if (key.toLowerCase() === "h") store.isPeeking = false;
  if (key === " ") store.isPanning = false;
}
