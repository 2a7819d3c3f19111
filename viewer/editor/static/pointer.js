// What the mouse, pen or finger does on a slice.
import { moveCursor, readProbe, setWindow } from "./actions.js";
import { store } from "./store.js";
import { isPicking, pickPiece } from "./tools.js";

const WHEEL_NOTCH = 50; // A touchpad's small steps add up to this before the slice changes.
const WINDOW_DRAG_PIXELS = 250;

function screenOf(event, canvas) {
  const { top, left } = canvas.getBoundingClientRect();
  return [event.clientY - top, event.clientX - left];
}

// A gesture is made when a button goes down, then told of each move and of its end.
function paint(pane) {
  const value = store.tool === "eraser" ? 0 : store.label;
  const stroke = { index: pane.slice?.index ?? pane.index, points: [], radius: store.diameter / 2, value };
  const action = store.tool === "pen" ? "pen" : "paint";
  pane.strokes.push(stroke);
  return { move: (screen) => stroke.points.push(pane.toPoint(screen)), end: () => pane.send(action, stroke) };
}

function navigate(pane) {
  return { move: (screen) => moveCursor(pane.voxelOf(pane.toPoint(screen))) };
}

function pan(pane) {
  const held = pane.toPoint(pane.pointer);
  return { move: (screen) => pane.hold(held, screen) };
}

function adjustWindow(pane) {
  const [level, width] = store.window;
  const start = pane.pointer;
  return {
    move(screen) {
      const [down, across] = screen.map((at, along) => (at - start[along]) / WINDOW_DRAG_PIXELS);
      setWindow(level + down * width, width * Math.exp(across));
    },
  };
}

function anchorWire(pane) {
  pane.wire.click(pane.pointer);
  return { move() {} };
}

function pick(pane) {
  pickPiece(pane.voxelOf(pane.toPoint(pane.pointer)));
  return { move() {} };
}

function gestureFor(event) {
  if (event.button === 2) return adjustWindow;
  if (event.button === 1 || store.isPanning) return pan;
  if (event.shiftKey || ["navigate", "threshold", "scissors"].includes(store.tool)) return navigate;
  if (isPicking()) return pick;
  return store.tool === "wire" ? anchorWire : paint;
}

export function listen(pane) {
  const { canvas } = pane;
  let gesture = null;
  let rolled = 0;

  function finish() {
    gesture?.end?.();
    gesture = null;
  }

  function track(event) {
    pane.pointer = screenOf(event, canvas);
    store.hovered = pane;
    if (document.activeElement.type === "range") document.activeElement.blur(); // The keys now belong to this pane.
    pane.redraw();
    readProbe();
  }

  canvas.onpointerdown = (event) => {
    if (gesture) return;
    event.preventDefault();
    document.activeElement.blur();
    canvas.setPointerCapture(event.pointerId);
    track(event);
    gesture = gestureFor(event)(pane);
    gesture.move(pane.pointer);
  };
  canvas.onpointermove = (event) => {
    track(event);
    if (gesture) (event.getCoalescedEvents?.() ?? [event]).forEach((each) => gesture.move(screenOf(each, canvas)));
    else if (event.shiftKey && !event.ctrlKey && !event.metaKey) navigate(pane).move(pane.pointer);
    else pane.wire.follow();
  };
  canvas.onpointerup = canvas.onpointercancel = finish;
  addEventListener("beforeunload", finish); // Keeps a stroke that is under way when the tab closes.
  canvas.onpointerleave = () => {
    pane.pointer = store.hovered = null;
    pane.redraw();
    readProbe();
  };
  canvas.ondblclick = () => pane.wire.close();
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    const amount = (event.deltaY || event.deltaX) * (event.deltaMode ? WHEEL_NOTCH : 1);
    if (event.ctrlKey || event.metaKey || store.image.planes.length === 1) return pane.zoomBy(Math.exp(-amount / 500));
    rolled += amount;
    if (gesture || Math.abs(rolled) < WHEEL_NOTCH) return;
    pane.step(Math.sign(rolled));
    rolled = 0;
    readProbe();
  };
}
