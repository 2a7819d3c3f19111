// Registers the editor with trame's Vue application, and binds page.html to the store.
import * as actions from "./actions.js";
import { ICONS } from "./icons.js";
import { KEY_HELP, onKeyDown, onKeyUp } from "./keys.js";
import { Pane } from "./pane.js";
import { connect, store } from "./store.js";
import * as tools from "./tools.js";

const { computed, defineAsyncComponent, h, onMounted, onUnmounted, ref } = Vue;

const Icon = {
  props: ["name"],
  render() {
    return h("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: ICONS[this.name] }));
  },
};

const SliceCanvas = {
  props: ["axis"],
  setup(props) {
    const canvas = ref();
    onMounted(() => new Pane(canvas.value, props.axis));
    return () => h("canvas", { ref: canvas });
  },
};

// While it has the focus, it shows what is typed, whatever becomes of the value.
const NumberBox = {
  props: ["value"],
  emits: ["type"],
  setup(props, { emit }) {
    const typed = ref(null);
    return () =>
      h("input", {
        type: "number",
        step: "any",
        value: typed.value ?? (props.value === null ? "" : Number(props.value.toPrecision(5))),
        onInput: ({ target }) => ((typed.value = target.value), emit("type", target.valueAsNumber)),
        onBlur: () => (typed.value = null),
        onKeydown: ({ key, target }) => ["Enter", "Escape"].includes(key) && target.blur(),
      });
  },
};

function setup() {
  const listeners = new AbortController();
  addEventListener("keydown", onKeyDown, { capture: true, signal: listeners.signal });
  addEventListener("keyup", onKeyUp, { capture: true, signal: listeners.signal });
  onUnmounted(() => listeners.abort());
  return {
    ...actions,
    ...tools,
    store,
    KEY_HELP,
    hasWebGl: store.image.planes.length > 1 && !!document.createElement("canvas").getContext("webgl2"),
    isPicture: store.image.planes.length === 1,
    isCutting: computed(() => store.status.cutRevision !== store.status.revision),
    isMeshing: computed(() => store.status.surfaceRevision !== store.status.revision),
  };
}

async function loadEditor() {
  const [page] = await Promise.all([fetch(new URL("page.html", import.meta.url)), connect()]);
  actions.start();
  tools.startTools();
  if (store.status.case) document.title = `${store.status.case.name} - volseg`;
  return { template: await page.text(), components: { Icon, NumberBox, SliceCanvas }, setup };
}

window.volseg = {
  store,
  pickSurface: actions.pickSurface,
  aimAtSurface: actions.aimAtSurface,
  install: (app) => app.component("volseg-editor", defineAsyncComponent(loadEditor)),
};
