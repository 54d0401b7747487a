// Building blocks. Text only ever enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  // After Back or a reload, a browser would put old values into controls that the page has set.
  if ("autocomplete" in node) node.autocomplete = "off";
  node.append(...children);
  return node;
}

/** Headline numbers, from { key, label, value, change, note }. */
export function showFigures(id, figures) {
  const cards = figures.map(({ key, label, value, change, note = "" }) => {
    const shown = [element("span", { "data-figure": key }, value)];
    if (change) shown.push(element("span", { class: "change" }, change));
    const rows = [
      element("dd", { class: "value" }, ...shown),
      element("dd", { class: "note" }, note),
    ];
    return element("div", {}, element("dt", {}, label), ...rows);
  });
  byId(id).replaceChildren(...cards);
}

/** Fill a table from { heading: (row, index) => text or node }. */
export function showTable(id, columns, rows, footer = []) {
  const cells = (tag, contents) => element("tr", {}, ...contents.map((x) => element(tag, {}, x)));
  const values = (row, i) =>
    cells(
      "td",
      Object.values(columns).map((cell) => cell(row, i)),
    );
  byId(id).replaceChildren(
    element("thead", {}, cells("th", Object.keys(columns))),
    element("tbody", {}, ...rows.map(values)),
    element("tfoot", {}, ...footer.map(values)),
  );
  // On a phone, the columns of a wide table are as wide as its longest figure.
  const figures = [...byId(id).querySelectorAll("td + td:not(:has(*))")];
  const longest = Math.max(0, ...figures.map((cell) => cell.textContent.length));
  byId(id).style.setProperty("--longest", longest);
}

/** Add a small plot with a caption to a grid of them. Gives the plot's element. */
export function addPanel(gridId, key, ...caption) {
  const plot = element("div", { class: "plot", id: `${gridId}-${key}` });
  byId(gridId).append(element("figure", {}, element("figcaption", {}, ...caption), plot));
  return plot;
}

/** A labelled range input. `show` sets its position and the value that people see and hear. */
export function slider(id, label, range, onInput) {
  const input = element("input", { type: "range", id, ...range });
  const value = element("b", { id: `${id}-value`, "aria-hidden": true });
  input.addEventListener("input", () => onInput(input.valueAsNumber));
  return {
    node: element("div", { class: "slider" }, element("label", { for: id }, label), value, input),
    show(position, text) {
      input.value = position;
      input.setAttribute("aria-valuetext", text);
      value.textContent = text;
    },
  };
}

/** Radio buttons in one strip, from { value: label }. The first starts chosen. */
export function choice(name, label, options, onChange) {
  const inputs = Object.keys(options).map((value) =>
    element("input", { type: "radio", name, value }),
  );
  const labels = inputs.map((input) => element("label", {}, input, options[input.value]));
  const node = element(
    "div",
    { class: "choice", role: "radiogroup", "aria-label": label },
    ...labels,
  );
  function show(value, isOffered = () => true) {
    for (const input of inputs) {
      input.checked = input.value === value;
      input.disabled = !isOffered(input.value);
    }
  }
  node.addEventListener("change", (event) => onChange(event.target.value));
  show(inputs[0].value);
  return { node, show };
}

/** A legend's key that switches its line on and off. */
export function toggle(label, tone, onChange) {
  const input = element("input", { type: "checkbox", checked: "" });
  const text = element("span", {}, label);
  input.addEventListener("change", onChange);
  return {
    node: element("label", { class: `key ${tone}` }, input, text),
    isOn: () => input.checked,
    rename: (name) => (text.textContent = name),
  };
}

/** Wrap `draw` so that a burst of calls, as in a drag, draws once a frame. */
export function oncePerFrame(draw) {
  let frame = 0;
  return () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  };
}

/** Gives a function that runs a generator a step at a time, and abandons the one before. */
export function stepper(panelId) {
  let timer = 0;
  return function run(steps) {
    clearTimeout(timer);
    const done = steps.next().done;
    byId(panelId).setAttribute("aria-busy", !done);
    if (!done) timer = setTimeout(run, 0, steps);
  };
}
