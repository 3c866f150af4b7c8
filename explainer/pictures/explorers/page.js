// Takes Python's place in a saved page: it answers view.js from the frames that page.py drew in advance.
const NO_FRAME = "This page does not have that picture. Run the notebook to see it.";
const NO_FURTHER = "This page has nothing further that way. Run the notebook to go on.";

async function showSavedExplorer(el, packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { pool, frames, axes, drags, interval } = await new Response(unpacked).json();
  const add = (parent, tag, properties) => Object.assign(parent.appendChild(document.createElement(tag)), properties);
  const toolbar = add(el, "div");
  const handlers = {}; // view.js registers them, by event name.
  let current = frames[0], player, viewId;
  const reply = (notice) => handlers["msg:custom"]({ view: viewId, notice });

  const inputs = axes.map(({ name, title, labels, is_slider }, axis) => {
    const label = add(toolbar, "label", { textContent: title });
    const input = is_slider ? add(label, "input", { type: "range", max: labels.length - 1 }) : add(label, "select");
    if (!is_slider) labels.forEach((textContent, value) => add(input, "option", { value, textContent }));
    input.oninput = () => reply(goTo(current.at.with(axis, Number(input.value))));
    return Object.assign(input, { name, readout: is_slider && add(label, "output") });
  });

  // Show the frame at an index on each axis, and return a notice if there is none.
  // The length of the first axis can depend on the others, so its nearest index is accepted.
  function goTo(at) {
    const matches = frames.filter((frame) => frame.at.every((index, axis) => axis === 0 || index === at[axis]));
    current = minBy(matches, (frame) => Math.abs(frame.at[0] - at[0])) ?? current;
    inputs.forEach((input, axis) => {
      input.value = current.at[axis];
      if (input.readout) input.readout.value = input.ariaValueText = axes[axis].labels[current.at[axis]];
    });
    handlers["change:frame"]?.();
    return matches.length && !at.includes(-1) ? "" : NO_FRAME;
  }

  function dragTo(drag, value) { // Drags do not combine: each starts from the picture as it was saved.
    if (!(value in drag.sheets)) return NO_FURTHER;
    goTo(frames[0].at);
    current = { ...drag.sheets[value], at: current.at, drag, value };
    handlers["change:frame"]();
    return "";
  }

  function send({ sets, adds, view }) {
    viewId = view;
    const changes = { ...sets, ...adds };
    const drag = drags.find((saved) =>
      saved.control in changes && Object.keys(saved.sets).every((name) => saved.sets[name] === sets[name]));
    if (drag) {
      const previous = current.drag === drag ? current.value : drag.start;
      return reply(dragTo(drag, sets?.[drag.control] ?? previous + adds[drag.control]));
    }
    if (current.drag && !axes.some(({ name }) => name in changes)) return reply("");
    const at = axes.map(({ name, values }, axis) =>
      (name in (sets ?? {}) ? values.map(String).indexOf(String(sets[name])) : current.at[axis]) + (adds?.[name] ?? 0));
    reply(goTo(at.includes(-1) ? at.map(() => -1) : at));
  }

  function advance() { // Step along the first axis, and at its end start the next value of the second.
    const before = current, [first, second, ...rest] = current.at;
    goTo(first + 1 < axes[0].values.length ? [first + 1, second, ...rest] : [0, second + 1, ...rest]);
    if (current === before) play.click();
  }
  const play = interval && add(toolbar, "button", { textContent: "Play" });
  if (play) play.onclick = () => {
    player = player ? clearInterval(player) : setInterval(advance, interval);
    play.textContent = player ? "Pause" : "Play";
    if (player) goTo(current.at.with(0, 0));
  };

  const get = () => ({ ...current, marks: current.runs.flatMap(([start, end]) => pool.slice(start, end)).join("\n") });
  goTo(current.at);
  render({ model: { get, send, on: (name, handler) => (handlers[name] = handler) }, el: add(el, "div") });
}
