// Shows an explorer's SVG, highlights marks by tag, and reports clicks, drags and keys to Python.
// It knows nothing about any one picture: svg.py puts all that it needs into each mark's data attributes.
const TIMEOUT_MILLISECONDS = 2500;
const NO_REPLY = "Python is not answering. Unless it is still busy, run this cell again to use the picture.";
const KEY_HELP = "Arrow keys move around the picture, Enter selects, and + and - change what can be dragged.";

const readData = (mark, name) => JSON.parse(mark?.dataset[name] ?? "null");
const centre = ({ left, right, top, bottom }) => [(left + right) / 2, (top + bottom) / 2];
const minBy = (items, cost) => items.map((item) => [cost(item), item]).sort((a, b) => a[0] - b[0])[0]?.[1];
const overlapArea = (a, b) =>
  Math.max(0, Math.min(a.right, b.right) - Math.max(a.left, b.left)) *
  Math.max(0, Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));

function fixEndKey({ key, target }) { // In ipywidgets 8, End moves a slider to its original maximum, not its current one.
  const slider = key === "End" && target.closest(".noUi-target")?.noUiSlider;
  if (slider) slider.set(slider.options.range.max);
}

function render({ model, el }) {
  const viewId = Math.random().toString(36).slice(2);
  el.innerHTML = `<div class="explainer-view tex2jax_ignore mathjax_ignore" tabindex="0" role="application"
    aria-label="${KEY_HELP}"><svg style="--hatch: url(#hatch-${viewId})">
    <pattern id="hatch-${viewId}" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
    <rect width="1.2" height="6" fill="#8a8f98"/></pattern><g></g></svg><div class="caption" aria-live="polite"></div>
    <div class="tip" aria-live="polite"></div><div class="notice" role="status"></div><div class="drag-outline" hidden></div></div>`;
  const root = el.firstChild;
  const [svg, caption, tip, notice, dragOutline] = root.children;
  const marks = svg.lastChild;
  const nodes = new Map(); // From each mark's SVG text to its element.
  const queue = []; // The requests that have not been sent yet.
  let hovered, pointer, clickSets, drag, timer, isAwaitingReply, width; // `pointer` is null while the keyboard is in use.
  const targets = () => [...marks.querySelectorAll(":scope > [data-tip], .hidden > [data-tip]")];
  const markAt = ([x, y]) => root.getRootNode().elementFromPoint(x, y)?.closest("[data-tip]");

  function highlight(mark) {
    const tags = new Set(mark?.dataset.lights.split(" ").filter(Boolean));
    const highlighted = [];
    for (const node of marks.children) {
      const isLit = node === mark || node.tags.some((tag) => tags.has(tag));
      node.classList.toggle("lit", isLit);
      if (isLit && node !== mark) highlighted.push(...(node.matches(".shown") ? node.children : [node]));
    }
    hovered = mark;
    tip.textContent = "";
    if (!mark || drag?.hasMoved) return;
    const rule = readData(mark, "drag");
    const refusal = model.whyDisabled?.(readData(mark, "sets"), rule); // Only a saved page disables marks.
    const hint = refusal || (rule && `${pointer ? "Drag" : "Press + or -"} to ${rule[0]}.`);
    mark.classList.toggle("disabled", Boolean(refusal));
    tip.textContent = mark.dataset.tip + (hint ? `\n${hint}` : "");
    placeTip(mark.getBoundingClientRect(), highlighted.slice(0, 200));
  }

  function placeTip(markBox, highlighted) { // Try places near the mark, and take the one that hides the least.
    const bounds = root.getBoundingClientRect();
    const { offsetWidth: tipWidth, offsetHeight: tipHeight } = tip;
    const [x, y] = pointer ?? centre(markBox);
    const boxes = [markBox, ...highlighted.map((node) => node.getBoundingClientRect())];
    boxes.push(...Array(9).fill({ left: x - 14, right: x + 14, top: y - 14, bottom: y + 14 })); // The pointer counts 9 times.
    const places = [18, 60, 120].flatMap((gap) =>
      [x + gap, x - gap - tipWidth].flatMap((left) => [y + gap, y - gap - tipHeight].map((top) => {
        left = Math.max(bounds.left, Math.min(left, bounds.right - tipWidth));
        top = Math.max(bounds.top, Math.min(top, bounds.bottom - tipHeight));
        return { left, top, right: left + tipWidth, bottom: top + tipHeight, gap };
      })));
    const best = minBy(places, (place) => boxes.reduce((sum, box) => sum + overlapArea(place, box), 4 * place.gap));
    Object.assign(tip.style, { left: `${best.left - bounds.left}px`, top: `${best.top - bounds.top}px` });
  }

  function paint() { // Unchanged marks stay in the page, so that only new ones are animated.
    const frame = model.get("frame");
    const wanted = new Set(frame.marks ? frame.marks.split("\n") : []);
    for (const [html, node] of nodes) {
      if (wanted.has(html)) continue;
      node.remove();
      nodes.delete(html);
    }
    const added = [...wanted].filter((html) => !nodes.has(html));
    const parsed = Object.assign(marks.cloneNode(), { innerHTML: added.join("") });
    [...parsed.children].forEach((node, index) => {
      node.tags = node.dataset.tags?.split(" ") ?? [];
      nodes.set(added[index], node);
    });
    let next = marks.firstChild;
    for (const html of wanted)
      if (nodes.get(html) === next) next = next.nextSibling;
      else marks.insertBefore(nodes.get(html), next);
    svg.setAttribute("viewBox", `0 0 ${frame.width} ${frame.height}`);
    caption.textContent = frame.caption;
    caption.classList.toggle("error", frame.is_error);
    if (pointer && !drag) highlight(markAt(pointer));
    else if (hovered?.isConnected) highlight(hovered);
    else if (hovered) highlight(targets().find((node) => node.dataset.tags === hovered.dataset.tags));
  }

  function request(message) { // One request is sent at a time. A drag keeps only its newest, so it never lags behind.
    if (message?.isDrag && queue.at(-1)?.isDrag) queue.pop();
    if (message) queue.push(message);
    if (isAwaitingReply || !queue.length) return;
    isAwaitingReply = true;
    timer = setTimeout(() => {
      isAwaitingReply = false;
      queue.length = 0;
      notice.textContent = NO_REPLY;
    }, TIMEOUT_MILLISECONDS);
    try { model.send({ ...queue.shift(), view: viewId }); } catch { notice.textContent = NO_REPLY; }
  }
  const ping = () => isAwaitingReply || request({});

  const toSheet = ([x, y], { left, top, scale }) => [(x - left) * scale, (y - top) * scale];
  root.onpointerdown = (event) => {
    if (event.button) return;
    const mark = event.target.closest("[data-tip]");
    const sets = readData(mark, "sets"), rule = readData(mark, "drag"); // `rule` has the fields of Drag in marks.py.
    pointer = [event.clientX, event.clientY];
    highlight(mark);
    clickSets = sets;
    if (!rule) return;
    const { left, top, width } = svg.getBoundingClientRect();
    const origin = { left, top, scale: svg.viewBox.baseVal.width / width };
    drag = { sets, rule, origin, start: toSheet(pointer, origin), value: rule[2] };
    const box = mark.getBoundingClientRect();
    dragOutline.style.cssText = `left: ${box.x - left}px; top: ${box.y - top}px; width: ${box.width}px; height: ${box.height}px`;
    root.style.cursor = mark.getAttribute("cursor");
    root.setPointerCapture(event.pointerId); // Not on the mark, which the next frame replaces.
  };
  root.onpointerup = () => { // A press is a click only if it did not become a drag, or a scroll of the page.
    if (clickSets && !drag?.hasMoved) request({ sets: clickSets });
    clickSets = null;
  };
  root.onpointercancel = () => (clickSets = null);
  // Scrolling must be refused at the first touch. Later touch events go to the touched mark, even once it is replaced.
  root.addEventListener("touchstart", (event) => drag && event.preventDefault(), { passive: false });
  root.onpointermove = (event) => {
    pointer = [event.clientX, event.clientY];
    const mark = event.target.closest("[data-tip]");
    if (drag) continueDrag(...toSheet(pointer, drag.origin));
    else if (mark !== hovered) highlight(mark);
  };
  function continueDrag(x, y) {
    const [, control, startValue, [perX, perY], stops] = drag.rule;
    const across = x - drag.start[0], down = y - drag.start[1];
    if (!drag.hasMoved && Math.hypot(across, down) < 3 * drag.origin.scale) return;
    const nearest = minBy(stops, ([, left, top, width, height]) =>
      Math.hypot(Math.max(left - x, 0, x - left - width), Math.max(top - y, 0, y - top - height)));
    const value = nearest?.[0] ?? startValue + Math.round(across * perX + down * perY);
    drag.hasMoved = true;
    tip.textContent = "";
    dragOutline.hidden = !nearest; // A mark that snaps to stops has an outline that follows the pointer.
    dragOutline.style.translate = `${across / drag.origin.scale}px ${down / drag.origin.scale}px`;
    if (value !== drag.value) request({ sets: { ...drag.sets, [control]: value }, isDrag: true });
    drag.value = value;
  }
  root.onlostpointercapture = () => {
    drag = null;
    root.style.cursor = "";
    dragOutline.hidden = true;
  };
  function highlightWithoutPointer(mark) {
    pointer = null;
    highlight(mark);
  }
  root.onpointerleave = (event) => {
    clickSets = null;
    if (event.pointerType !== "touch") highlightWithoutPointer(null);
  };
  root.onblur = () => { if (!pointer) highlight(null); };

  function neighbour(key) { // Left and right follow reading order. Up and down go to the nearest mark that way.
    const centres = new Map(targets().map((node) => [node, centre(node.getBoundingClientRect())]));
    const inOrder = [...centres].sort(([, a], [, b]) => Math.round(a[1]) - Math.round(b[1]) || a[0] - b[0]).map(([node]) => node);
    if (key === "Home" || key === "End" || !centres.has(hovered)) return inOrder.at(key === "End" ? -1 : 0);
    const direction = key === "ArrowLeft" || key === "ArrowUp" ? -1 : 1;
    if (key === "ArrowLeft" || key === "ArrowRight") return inOrder.at((inOrder.indexOf(hovered) + direction) % inOrder.length);
    const [x, y] = centres.get(hovered);
    const beyond = [...centres].filter(([, point]) => (point[1] - y) * direction > 4);
    return minBy(beyond, ([, point]) => Math.abs(point[0] - x) + 2 * Math.abs(point[1] - y))?.[0] ?? hovered;
  }
  root.onkeydown = (event) => { // Keys that the picture does not use, such as save and run, go on to the notebook.
    const sets = readData(hovered, "sets"), control = readData(hovered, "drag")?.[1];
    const change = { "+": 1, "=": 1, "-": -1 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && !change)) return;
    if (/^(Arrow|Home$|End$)/.test(event.key)) highlightWithoutPointer(neighbour(event.key));
    else if (change && control) request({ sets, adds: { [control]: change } }); // Relative, so that quick presses all count.
    else if ([" ", "Enter"].includes(event.key) && sets) request({ sets });
    else if (event.key === "Escape" && hovered) highlight(null);
    else if (event.key !== " ") return; // Space with nothing to click would scroll the page.
    event.preventDefault();
    event.stopPropagation();
  };

  model.on("change:frame", paint);
  model.on("comm_live_update", ping);
  model.on("msg:custom", (reply) => {
    if (reply.view !== viewId) return;
    clearTimeout(timer);
    isAwaitingReply = false;
    notice.textContent = "";
    request();
  });
  // Python redraws the picture for the available width, so that text keeps its size.
  // Touching a control pings Python, so that the reader finds out if the kernel has gone.
  const observer = new ResizeObserver(() => {
    const explorer = el.closest(".explainer");
    if (explorer) Object.assign(explorer, { onpointerenter: ping, onkeyup: ping, onkeydown: fixEndKey });
    if (root.clientWidth && root.clientWidth !== width) request({ width: (width = root.clientWidth) });
  });
  observer.observe(root);
  paint();
  return () => {
    observer.disconnect();
    clearTimeout(timer);
  };
}

export default { render };
