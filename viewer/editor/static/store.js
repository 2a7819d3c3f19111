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
  hovered: null, // a Pane
  panes: [],
  suggestion: null,
  renaming: null,
  probe: "",
  toast: null,
  isSaving: false,
  showsHelp: false,
});

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const colourOf = (value) => store.status.labels.find((label) => label.value === value)?.colour ?? "#0000";

let toastTimer;

export function toast(text, isError = false) {
  store.toast = { text, isError };
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (store.toast = null), isError ? 12000 : 5000);
}

// The server's answer; or undefined, once the user has been told why there is none.
export async function call(action, parameters = {}) {
  try {
    const { answer, error } = await trame.trigger("volseg", [action, JSON.parse(JSON.stringify(parameters))]);
    if (error) toast(error, true);
    return answer;
  } catch (failure) {
    toast(`The editor failed: ${failure.data?.exception ?? failure.message}`, true);
  }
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
}
