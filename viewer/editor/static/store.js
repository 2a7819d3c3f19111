// What the page knows, and its line to the server.
export const store = Vue.reactive({
  image: null, // Api.describe
  status: null, // Api.status
  cursor: [0, 0, 0],
  tool: "brush",
  label: 1,
  diameter: 1,
  channel: 0,
  window: [0, 1], // level, width
  shown: { result: true, crosshair: true },
  seedOpacity: 0.7,
  isPeeking: false,
  isPanning: false,
  enlarged: null, // an axis, or "surface"
  hovered: null, // the Pane under the pointer
  active: 0, // the axis of the pane last pointed at or focused, which keys act on
  isOverSurface: false,
  panes: [],
  suggestion: null,
  renaming: null,
  probe: "",
  toast: null,
  isSaving: false,
  awaited: 0, // edits that the server has not answered
  showsHelp: false,
  limits: null, // the threshold's lowest and highest value; null is an open end
  usesStrokes: false,
  size: 2, // mm, of the steps that have one
  lasso: null,
  figures: { rows: [], isStale: true },
});

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const colourOf = (value) => store.status.labels.find((label) => label.value === value)?.colour ?? "#0000";

let toastTimer;

export function toast(text, isError = false) {
  store.toast = { text, isError };
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (store.toast = null), isError ? 12000 : 5000);
}

// The server's { answer } or { error }; or { isLost }, if the connection broke first.
async function ask(action, parameters) {
  try {
    return await trame.trigger("volseg", [action, JSON.parse(JSON.stringify(parameters)), store.image?.identity ?? null]);
  } catch (failure) {
    return { error: `The editor failed: ${failure.data?.exception ?? failure.message}`, isLost: !failure.data?.exception };
  }
}

function told({ answer, error }) {
  if (error) toast(error, true);
  return answer;
}

// The server's answer; or undefined, once the user has been told why there is none.
export const call = async (action, parameters = {}) => told(await ask(action, parameters));

// The browser stores these edits until the server has them. Sending one twice changes nothing.
const REPEATABLE = ["paint", "pen", "fill", "change_label"];
const unsent = new Set();

function storeUnsent() {
  const repeatable = [...unsent].filter(([action]) => REPEATABLE.includes(action));
  store.awaited = unsent.size;
  document.body.classList.toggle("unsent", repeatable.length > 0);
  try {
    if (repeatable.length) localStorage.setItem(store.image.identity, JSON.stringify(repeatable));
    else localStorage.removeItem(store.image.identity);
  } catch {} // Storage that is full or turned off must not keep the edit from the server.
}

// Calls can overtake each other, so each edit waits for the answer to the one before.
let lastEdit = Promise.resolve();
export const afterEdits = () => lastEdit;

// A call that changes the document.
export async function edit(action, parameters = {}) {
  const request = [action, parameters];
  unsent.add(request);
  storeUnsent();
  const reply = await (lastEdit = lastEdit.then((before) => (before?.isLost ? before : ask(...request))));
  if (!reply.isLost) unsent.delete(request);
  storeUnsent();
  return told(reply);
}

function sendStored() {
  let stored = [];
  try {
    stored = JSON.parse(localStorage.getItem(store.image.identity)) ?? [];
  } catch {}
  if (stored.length) toast("The strokes that had not reached the editor are restored.");
  return Promise.all(stored.map((request) => edit(...request)));
}

// Wraps `work` so that one run is under way at most, and requests made meanwhile merge into one more.
export function newestOnly(work) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}

export async function connect() {
  trame.state.watch(["volseg_status"], (status) => (store.status = status));
  store.image = await call("describe");
  addEventListener("beforeunload", (event) => unsent.size && event.preventDefault());
  await sendStored();
}
