"use strict";
const $ = (selector) => document.querySelector(selector);
const { columns, picture, cases } = JSON.parse($("#data").textContent);
const ROWS_AT_ONCE = 60;
const PLOT = { width: 100, height: 48, margin: 4, band: 36 };
const COLOURS = { failed: "#f2705f", flagged: "#fac446", plain: "#6f9fd8", hidden: "#343944" };
const COMPARISONS = { "<": (a, b) => a < b, ">": (a, b) => a > b, "<=": (a, b) => a <= b, ">=": (a, b) => a >= b, "=": (a, b) => a === b };

const view = { sortBy: "urgency", direction: 1, shown: [], opened: 0 };
const plots = [];

// Strings among the children become text nodes, so no name is ever read as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const heading = (column) => column.replaceAll("_", " ");
const reasons = (entry) => [entry.error, ...entry.flags.map(([reason]) => reason)].filter(Boolean);
const standing = (entry) => (entry.error ? "failed" : entry.flags.length && !entry.corrected ? "flagged" : "plain");
const valueOf = (entry, position) => entry.label?.[2][position] ?? null;
const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function figure(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return value ?? "-";
  return Math.abs(value) >= 1000 ? grouped.format(value) : String(+value.toPrecision(Math.abs(value) < 1 ? 3 : 4));
}

function figureCells(entry, label, values) {
  return columns.map((column, position) => {
    const isBlamed = entry.flags.some((flag) => flag[1] === label && flag[2] === column);
    return make("td", { className: isBlamed ? "blamed" : "" }, figure(values?.[position]));
  });
}

function commandOf(entry) {
  if (!entry.command) return null;
  const code = make("code", { title: "Click to copy" }, entry.command);
  code.onclick = async (event) => {
    event.stopPropagation();
    await navigator.clipboard.writeText(entry.command);
    code.className = "copied";
    setTimeout(() => (code.className = ""), 1500);
  };
  return code;
}

const markOf = (entry) => entry.corrected && make("mark", {}, `${entry.corrected} corrected`);

// The table

function rowOf(entry) {
  const why = reasons(entry).join("; ");
  return make(
    "tr",
    { className: standing(entry), onclick: () => open(entry) },
    make("td", {}, entry.thumbnail && make("img", { src: entry.thumbnail, alt: "" })),
    make("td", {}, make("button", { title: entry.name }, entry.name), markOf(entry)),
    make("td", {}, make("p", { title: why }, why), commandOf(entry)),
    make("td", { className: "label" }, entry.label?.[1]),
    ...figureCells(entry, entry.label?.[0], entry.label?.[2]),
  );
}

// Rows are made as they come near the screen, so that thousands of cases open at once.
const nearScreen = new IntersectionObserver((seen) => seen.some((each) => each.isIntersecting) && addRows(), {
  root: $("main"),
  rootMargin: "1500px",
});

function addRows() {
  const body = $("tbody");
  nearScreen.disconnect();
  body.append(...view.shown.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(rowOf));
  if (body.rows.length < view.shown.length) nearScreen.observe(body.lastChild);
}

function filter() {
  const text = $("#search").value.trim().toLowerCase();
  const [, name, sign, number] = text.match(/^(.+?)\s*([<>]=?|=)\s*(-?[\d.]+)$/) ?? [];
  const position = columns.findIndex((column) => heading(column) === heading(name ?? ""));
  const matches =
    position < 0
      ? (entry) => [entry.name, ...reasons(entry)].some((each) => each.toLowerCase().includes(text))
      : (entry) => valueOf(entry, position) !== null && COMPARISONS[sign](+valueOf(entry, position), +number);
  const hasStatus = {
    all: () => true,
    flagged: (entry) => standing(entry) !== "plain",
    failed: (entry) => entry.error,
    corrected: (entry) => entry.corrected,
  }[$("#status").value];
  return cases.filter((entry) => hasStatus(entry) && matches(entry));
}

function sorted(entries) {
  const { sortBy, direction } = view;
  if (sortBy === "urgency") return direction > 0 ? entries : entries.reverse();
  const names = new Intl.Collator(undefined, { numeric: true });
  if (sortBy === "name") return entries.sort((a, b) => direction * names.compare(a.name, b.name));
  return entries.sort((...pair) => {
    const [a, b] = pair.map((entry) => valueOf(entry, sortBy));
    return (a === null) - (b === null) || direction * (a - b);
  });
}

function refresh() {
  const chosen = $("#label").value;
  for (const entry of cases) {
    const named = (wanted) => entry.labels.find(([key]) => key === wanted);
    entry.label = chosen ? named(chosen) : (named(entry.flags[0]?.[1]) ?? entry.labels[0]);
  }
  $("#cases").className = chosen ? "one-label" : "";
  view.shown = sorted(filter());
  $("#count").value = `${grouped.format(view.shown.length)} shown`;
  $("tbody").replaceChildren();
  $("main").scrollTop = 0;
  addRows();
  plotsOnScreen.disconnect();
  for (const canvas of plots) plotsOnScreen.observe(canvas);
}

function headerCell(text, sortBy, ...above) {
  const button = make("button", { title: "Sort" }, text);
  const cell = make("th", { ariaSort: sortBy === view.sortBy ? "ascending" : null }, ...above, button);
  button.onclick = () => {
    Object.assign(view, { sortBy, direction: view.sortBy === sortBy ? -view.direction : 1 });
    for (const each of cell.parentNode.children) each.ariaSort = null;
    cell.ariaSort = view.direction > 0 ? "ascending" : "descending";
    refresh();
  };
  return cell;
}

// A plot above each measure, with a dot for each case

const plotsOnScreen = new IntersectionObserver((seen) => seen.forEach((each) => each.isIntersecting && drawPlot(each.target)));

function drawPlot(canvas) {
  const position = plots.indexOf(canvas), scale = 2 * devicePixelRatio, { width, height, margin, band } = PLOT;
  const entries = cases.filter((entry) => ["number", "boolean"].includes(typeof valueOf(entry, position)));
  const values = entries.map((entry) => +valueOf(entry, position));
  const [low, high] = [Math.min, Math.max].map((extreme) => values.reduce((a, b) => extreme(a, b), values[0]));
  const dots = entries.map((entry, number) => ({
    entry,
    x: margin + (width - 2 * margin) * (high > low ? (values[number] - low) / (high - low) : 0.5),
    y: margin + (band - 2 * margin) * ((0.5 + number * 0.618034) % 1),
  }));
  const pen = Object.assign(canvas, { width: width * scale, height: height * scale }).getContext("2d");
  const shown = new Set(view.shown);
  pen.scale(scale, scale);
  for (const { entry, x, y } of dots.toReversed()) {
    const kind = shown.has(entry) ? standing(entry) : "hidden", isMarked = kind === "failed" || kind === "flagged";
    const side = isMarked ? 4 : dots.length > 500 ? 1 : 2.5;
    pen.fillStyle = COLOURS[kind];
    pen.fillRect(x - side / 2, y - side / 2, side, side);
  }
  Object.assign(pen, { fillStyle: "#9aa3b2", font: "10px system-ui, sans-serif" }).fillRect(0, band, width, 0.5);
  pen.fillText(figure(low), 0, height - 2);
  Object.assign(pen, { textAlign: "right" }).fillText(figure(high), width, height - 2);

  const nearest = ({ offsetX, offsetY }) => {
    const distance = ({ x, y }) => Math.hypot(x - offsetX, y - offsetY);
    return dots.reduce((a, b) => (distance(b) < distance(a) ? b : a), dots[0])?.entry;
  };
  canvas.onmousemove = (event) => (canvas.title = nearest(event)?.name ?? "");
  canvas.onclick = (event) => dots.length && open(nearest(event));
}

// One case, enlarged

function largePicture(entry) {
  const image = make("img", { alt: "The result's outline over the input" });
  image.src = entry.picture ?? `./${encodeURIComponent(entry.name)}/${picture}`;
  image.addEventListener("error", () => (image.src = entry.thumbnail), { once: true });
  image.onclick = ({ offsetX, offsetY }) => {
    const [across, down] = [offsetX / image.width, offsetY / image.height], frame = image.parentNode;
    image.classList.toggle("zoomed");
    frame.scrollTo(across * image.width - frame.clientWidth / 2, down * image.height - frame.clientHeight / 2);
  };
  return make("div", {}, image);
}

function open(entry) {
  const head = make("tr", {}, ...["label", ...columns].map((column) => make("th", {}, heading(column))));
  const rows = entry.labels.map(([key, name, values]) => make("tr", {}, make("td", {}, name), ...figureCells(entry, key, values)));
  view.opened = view.shown.indexOf(entry);
  $("h2").replaceChildren(entry.name, " ", markOf(entry));
  $("#previous").disabled = view.opened <= 0;
  $("#next").disabled = view.opened + 1 >= view.shown.length;
  const section = make(
    "section",
    { className: standing(entry) },
    make("p", {}, reasons(entry).join("; ")),
    commandOf(entry),
    entry.thumbnail && largePicture(entry),
    rows.length && make("div", {}, make("table", {}, head, ...rows)),
    make("ul", {}, ...entry.notes.map((text) => make("li", {}, text))),
  );
  $("section").replaceWith(section);
  if (!$("dialog").open) $("dialog").showModal();
}

function start() {
  const count = (test) => cases.filter(test).length;
  const tally = { failed: count((entry) => entry.error), flagged: count((entry) => standing(entry) === "flagged") };
  const parts = Object.entries(tally).map(([word, number]) => `${number || "none"} ${word}`);
  const corrected = count((entry) => entry.corrected);
  const total = `${grouped.format(cases.length)} case${cases.length === 1 ? "" : "s"}`;
  $("h1").textContent = [total, ...parts, ...(corrected ? [`${corrected} corrected`] : [])].join(", ");
  document.title = `volseg: ${$("h1").textContent}`;

  // The label of the gravest flag is shown first, if most cases have it.
  const labels = new Map(cases.flatMap((entry) => entry.labels.map(([key, name]) => [key, name])));
  for (const [key, name] of labels) $("#label").append(make("option", { value: key }, name));
  const isCommon = (wanted) => 2 * count((entry) => entry.labels.some(([key]) => key === wanted)) > count((entry) => entry.labels.length);
  const gravest = cases.find((entry) => entry.flags.length)?.flags[0][1];
  $("#label").value = [gravest, ...labels.keys()].slice(0, 10).find(isCommon) ?? "";
  $("#label").hidden = labels.size < 2;

  plots.push(...columns.map((column) => make("canvas", { role: "img", ariaLabel: `${heading(column)} of each case` })));
  $("thead tr").append(
    make("th"),
    headerCell("case", "name"),
    headerCell("why to look", "urgency"),
    make("th", { className: "label" }, "label"),
    ...columns.map((column, position) => headerCell(heading(column), position, plots[position])),
  );
  $("header").oninput = refresh;
  $("#previous").onclick = () => open(view.shown[view.opened - 1]);
  $("#next").onclick = () => open(view.shown[view.opened + 1]);
  $("#close").onclick = () => $("dialog").close();
  document.addEventListener("keydown", ({ key }) => {
    if ($("dialog").open) ({ ArrowLeft: $("#previous"), ArrowRight: $("#next") })[key]?.click();
  });
  refresh();
}

start();
