// Stands in for Python behind the view, from frames that were drawn beforehand.
async function standIn(el, packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { pool, frames, axes, drags, width, interval } = await new Response(unpacked).json();
  const on = {}, bar = el.appendChild(document.createElement("div"));
  const add = (parent, tag, properties) => Object.assign(parent.appendChild(document.createElement(tag)), properties);
  let now = frames[0], player;

  const inputs = axes.map(({ name, title, labels, isSlider }, axis) => {
    const label = add(bar, "label", { textContent: title });
    const input = isSlider ? add(label, "input", { type: "range", max: labels.length - 1 }) : add(label, "select");
    for (const [value, textContent] of isSlider ? [] : labels.entries()) add(input, "option", { value, textContent });
    input.oninput = () => on["msg:custom"]({ view: on.view, says: go(now.at.with(axis, +input.value)) });
    return Object.assign(input, { name, readout: isSlider && add(label, "output") });
  });

  function go(at) { // The first axis may be shorter under other choices, so it gives way.
    const others = frames.filter((frame) => frame.at.every((place, axis) => !axis || place === at[axis]));
    now = least(others, (frame) => Math.abs(frame.at[0] - at[0])) ?? now;
    inputs.forEach((input, axis) => {
      input.value = now.at[axis];
      if (input.readout) input.readout.value = input.ariaValueText = axes[axis].labels[now.at[axis]];
    });
    on["change:frame"]?.();
    return others.length && !at.includes(-1) ? "" : "This page does not have that picture. Run the notebook to see it.";
  }

  function dragTo(drag, value) { // One change at a time, each from the picture as it was saved.
    if (!(value in drag.sheets)) return "This page has nothing further that way. Run the notebook to go on.";
    go(frames[0].at);
    now = { ...drag.sheets[value], at: now.at, drag, value };
    on["change:frame"]();
    return "";
  }

  function send({ sets, adds, view }) {
    const changes = { ...sets, ...adds };
    const drag = drags.find((each) => each.control in changes && Object.keys(each.sets).every((name) => each.sets[name] === sets[name]));
    if (drag) {
      const value = sets?.[drag.control] ?? (now.drag === drag ? now.value : drag.start) + adds[drag.control];
      return on["msg:custom"]({ view, says: dragTo(drag, value) });
    }
    if (now.drag && !axes.some(({ name }) => name in changes)) return on["msg:custom"]({ view });
    const at = axes.map(({ name, values }, axis) =>
      (name in (sets ?? {}) ? values.map(String).indexOf(String(sets[name])) : now.at[axis]) + (adds?.[name] ?? 0));
    const says = go(at.includes(-1) ? at.map(() => -1) : at);
    on["msg:custom"]({ view: (on.view = view), says });
  }

  function step() { // Like an odometer, of the first two axes.
    const [first, second, ...rest] = now.at, before = now;
    go(first + 1 < axes[0].values.length ? [first + 1, second, ...rest] : [0, second + 1, ...rest]);
    if (now === before) play.click();
  }
  const play = interval && add(bar, "button", { textContent: "Play" });
  if (play) play.onclick = () => {
    player = player ? clearInterval(player) : setInterval(step, interval);
    play.textContent = player ? "Pause" : "Play";
    if (player) go(now.at.with(0, 0));
  };

  const get = () => ({ ...now, width, marks: now.runs.flatMap(([first, end]) => pool.slice(first, end)).join("\n") });
  go(now.at);
  render({ model: { get, send, on: (name, then) => (on[name] = then) }, el: add(el, "div") });
}
