// Takes Python's place in a saved page: it answers view.js from the frames that were drawn in advance (frames.py).
// A page cannot hold every setting. If it must change something else to follow a request, or cannot follow it, it says so.
const NEEDS_NOTEBOOK = "This page cannot show that. Run the notebook to see it.";
const NO_FURTHER = "This page cannot follow that drag. Run the notebook to go further, or press Start again.";
const NO_DRAG = "To drag this, run the notebook.", NO_CLICK = "To choose this, run the notebook.";
const DRAGGED = "dragged"; // The entry of the order menu for an order made by hand.

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const listed = (words) => new Intl.ListFormat("en-GB").format(words);
const add = (parent, tag, properties) => Object.assign(parent.appendChild(document.createElement(tag)), properties);

async function showSavedExplorer(el, packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { pool, frames, axes, drag, disabled, interval } = await new Response(unpacked).json();
  const toolbar = add(el, "div", { className: "toolbar" }), picture = add(el, "div");
  const message = add(el, "p", { className: "message", role: "status" });
  const handlers = {}; // view.js registers them, by event name.
  const orderAxis = axes.findIndex(({ name }) => name === drag?.order_axis);
  const ordersByHand = new Map(); // For each set of fields, the order that the reader last dragged them into.
  const fieldsOf = (frame) => JSON.stringify(frame.arrangement.toSorted());
  let current = frames[0], gesture = {}, player;

  // Return the frame that has the `required` indices and is nearest to `from`, and the other axes that it moves.
  function nearest(from, required, isCandidate = () => true) {
    const distance = (frame, axis) => axis in required || (axis === orderAxis && frame.is_dragged) ? 0 :
      Math.abs(frame.at[axis] - Math.min(from.at[axis], frame.limits[axes[axis].name] ?? Infinity));
    const moved = (frame) => [...axes.keys()].filter((axis) => distance(frame, axis));
    const cost = (frame) => moved(frame).reduce((sum, axis) => sum + frames.length + distance(frame, axis), 0);
    const fits = (frame) => Object.entries(required).every(([axis, index]) => frame.at[axis] === index);
    const frame = minBy(frames.filter((frame) => fits(frame) && isCandidate(frame)), cost);
    return frame && { frame, moved: moved(frame).filter((axis) => axis !== orderAxis || !from.is_dragged) };
  }

  function afterSetting(from, required) {
    // A dragged order belongs to one struct, so any other struct is shown in the order that was saved.
    if (orderAxis >= 0 && from.is_dragged) from = { ...from, at: from.at.with(orderAxis, frames[0].at[orderAxis]) };
    const plain = nearest(from, required, (frame) => !frame.is_dragged);
    if (!plain || !drag || orderAxis in required) return plain;
    const made = orderAxis < 0 ? from.is_dragged && from.arrangement : ordersByHand.get(fieldsOf(plain.frame));
    if (!made) return plain;
    const kept = nearest(from, required, (frame) => isSame(frame.arrangement, made));
    const moved = kept?.moved.filter((axis) => axis !== orderAxis);
    return kept && moved.length <= plain.moved.length ? { ...kept, moved } : { ...plain, undoesDrag: true };
  }

  function afterDragging(from, thing, value) {
    const find = (wanted) => nearest(from, {}, (frame) => isSame(frame.arrangement, wanted));
    if (orderAxis >= 0) {
      const found = find(from.arrangement.filter((other) => other !== thing).toSpliced(Math.max(value, 0), 0, thing));
      const moved = found?.moved.filter((axis) => axis !== orderAxis);
      return found && !moved.length ? { ...found, moved } : undefined;
    }
    const alone = find(frames[0].arrangement.with(thing, Math.max(value, 0)));
    return find(from.arrangement.with(thing, Math.max(value, 0))) ?? (alone && { ...alone, undoesDrag: true });
  }

  // Return where the controls' new values lead from a frame, or nothing if the page cannot show them.
  function outcome(from, sets) {
    if (drag && drag.control in sets) return afterDragging(from, sets[drag.selector], sets[drag.control]);
    const required = {};
    for (const [name, value] of Object.entries(sets)) {
      const axis = axes.findIndex((candidate) => candidate.name === name);
      if (axis >= 0) required[axis] = axes[axis].values.findIndex((candidate) => isSame(candidate, value));
      else if (name !== drag?.selector) return undefined;
    }
    return afterSetting(from, required);
  }

  // A run of changes to the same thing is one gesture. Each starts from the frame before it, so that nothing is lost
  // on the way, and a message about what else has changed stays until the gesture ends.
  function change(sets, refusal = NEEDS_NOTEBOOK) {
    const name = JSON.stringify([Object.keys(sets), sets[drag?.selector]]);
    if (name !== gesture.name) gesture = { name, from: current };
    const found = outcome(gesture.from, sets);
    if (!found) return show(current, refusal);
    const { frame, moved, undoesDrag } = found;
    if (orderAxis >= 0 && drag.control in sets) ordersByHand.set(fieldsOf(frame), frame.arrangement);
    else if (orderAxis >= 0 && drag.order_axis in sets) ordersByHand.delete(fieldsOf(frame));
    const changes = moved.map((axis) => `set “${axes[axis].title}” to ${axes[axis].labels[frame.at[axis]]}`);
    if (undoesDrag) changes.push("undo your earlier drag");
    show(frame, changes.length ? `To show this, the page had to ${listed(changes)}. The notebook keeps every change.` : "");
  }

  function show(frame, text = "") {
    current = frame;
    message.textContent = text;
    inputs.forEach((input, axis) => {
      const { name, labels, is_slider } = axes[axis];
      if (is_slider) input.max = Math.min(labels.length - 1, frame.limits[name] ?? Infinity);
      input.value = axis === orderAxis && frame.is_dragged ? DRAGGED : frame.at[axis];
      if (is_slider) input.nextSibling.value = input.ariaValueText = labels[frame.at[axis]];
    });
    handlers["change:frame"]?.();
  }

  // While a mark is dragged, only the drag counts, and not what a click on that mark would choose.
  const dragRequest = (sets, control, value) =>
    control === drag?.control ? { [drag.selector]: sets[drag.selector], [control]: value } : { [control]: value };

  function draggedValue(sets, control) {
    const axis = axes.findIndex(({ name }) => name === control), thing = sets?.[drag?.selector];
    if (axis >= 0) return axes[axis].values[current.at[axis]];
    return orderAxis >= 0 ? current.arrangement.indexOf(thing) : current.arrangement[thing];
  }

  function send({ sets, adds, isDrag, view }) {
    const control = isDrag ? Object.keys(sets).at(-1) : Object.keys(adds ?? {})[0];
    if (control) {
      const value = isDrag ? sets[control] : draggedValue(sets, control) + adds[control];
      change(dragRequest(sets, control, value), NO_FURTHER);
    } else if (sets) change(sets);
    handlers["msg:custom"]({ view });
  }

  function whyDisabled(sets, rule) {
    if (!rule) return sets && !outcome(current, sets) ? NO_CLICK : "";
    const [, control, value] = rule;
    const canMove = (by) => value + by >= 0 && outcome(current, dragRequest(sets, control, value + by));
    return canMove(1) || canMove(-1) ? "" : NO_DRAG;
  }

  const inputs = axes.map(({ name, title, values, labels, is_slider }, axis) => {
    const label = add(toolbar, "label", { textContent: title });
    const input = is_slider ? add(label, "input", { type: "range", name }) : add(label, "select", { name });
    if (is_slider) add(label, "output");
    else labels.forEach((textContent, value) =>
      add(input, "option", { value, textContent, disabled: !frames.some((frame) => frame.at[axis] === value) }));
    if (axis === orderAxis) add(input, "option", { value: DRAGGED, textContent: DRAGGED, disabled: true });
    input.oninput = () => change({ [name]: values[input.value] });
    return input;
  });
  for (const textContent of disabled)
    add(add(toolbar, "label", { textContent }), "input", { disabled: true, value: "only in the notebook" });

  function advance() { // Step along the first axis, and at its end start the next value of the second.
    const [first, second] = current.at;
    const next = nearest(current, first + 1 < axes[0].values.length ? { 0: first + 1, 1: second } : { 0: 0, 1: second + 1 });
    if (next) jumpTo(next.frame);
    else play.click();
  }
  function jumpTo(frame) {
    gesture = {};
    show(frame);
  }
  const play = interval && add(toolbar, "button", { textContent: "Play" });
  if (play) play.onclick = () => {
    player = player ? clearInterval(player) : setInterval(advance, interval);
    play.textContent = player ? "Pause" : "Play";
    if (player) jumpTo(nearest(current, { 0: 0 }).frame);
  };
  if (drag) add(toolbar, "button", { textContent: "Start again" }).onclick = () => {
    ordersByHand.clear();
    jumpTo(frames[0]);
  };
  add(toolbar, "button", { textContent: "Enlarge", className: "enlarge" }).onclick = ({ target }) => {
    target.textContent = picture.classList.toggle("enlarged") ? "Fit to screen" : "Enlarge";
  };
  const partial = axes.filter((axis) => axis.is_partial).map(({ title }) => `“${title}”`);
  if (partial.length)
    add(el, "p", { className: "limits", textContent: `Run the notebook for more values of ${listed(partial)}.` });

  const marks = () => current.runs.flatMap(([start, length]) => pool.slice(start, start + length)).join("\n");
  const on = (name, handler) => (handlers[name] = handler);
  show(current);
  render({ model: { get: () => ({ ...current, marks: marks() }), send, on, whyDisabled }, el: picture });
}
