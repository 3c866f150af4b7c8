// Knows nothing of any picture. It shows marks, lights them by tag, and reports clicks, drags and keys.
const PATIENCE = 2500; // Milliseconds without an answer, before the reader is told.
const SILENT = "Python is not answering. Unless it is still busy, run this cell again to use the picture.";
const KEYS = "Arrow keys move about the picture, Enter chooses, and + and - change what can be dragged.";

const read = (mark, name) => JSON.parse(mark?.dataset[name] ?? "null");
const centre = ({ left, right, top, bottom }) => [(left + right) / 2, (top + bottom) / 2];
const least = (things, cost) => things.map((each) => [cost(each), each]).sort((a, b) => a[0] - b[0])[0]?.[1];
const overlap = (a, b) =>
  Math.max(0, Math.min(a.right, b.right) - Math.max(a.left, b.left)) *
  Math.max(0, Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));

function goToTheEnd({ key, target }) { // On a slider of ipywidgets 8, End goes to the maximum that it had at first.
  const slider = key === "End" && target.closest(".noUi-target")?.noUiSlider;
  if (slider) slider.set(slider.options.range.max);
}

function render({ model, el }) {
  const me = Math.random().toString(36).slice(2);
  el.innerHTML = `<div class="explainer-view tex2jax_ignore mathjax_ignore" tabindex="0" role="application"
    aria-label="${KEYS}"><svg style="--hatch: url(#hatch-${me})">
    <pattern id="hatch-${me}" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">
    <rect width="1.2" height="6" fill="#8a8f98"/></pattern><g></g></svg><div class="caption" aria-live="polite"></div>
    <div class="tip" aria-live="polite"></div><div class="notice" role="status"></div><div class="held" hidden></div></div>`;
  const root = el.firstChild, [svg, caption, tip, notice, held] = root.children, marks = svg.lastChild;
  const targets = () => [...marks.querySelectorAll(":scope > [data-tip], .hidden > [data-tip]")];
  let nodes = new Map(), pointed, pointer, drag, timer, isAsking, width;
  const waiting = [];

  function light(mark) {
    const wanted = new Set(mark?.dataset.lights.split(" ").filter(Boolean)), lit = [];
    for (const each of marks.children) {
      const isLit = each === mark || each.tags.some((tag) => wanted.has(tag));
      if (isLit !== each.classList.contains("lit")) each.classList.toggle("lit");
      if (isLit && each !== mark) lit.push(...(each.matches(".shown") ? each.children : [each]));
    }
    const hint = read(mark, "drag")?.[0], how = pointer ? "Drag" : "Press + or -";
    pointed = mark;
    tip.textContent = !mark || drag?.hasMoved ? "" : mark.dataset.tip + (hint ? `\n${how} to ${hint}.` : "");
    if (tip.textContent) placeTip(mark.getBoundingClientRect(), lit.slice(0, 200));
  }

  function placeTip(own, lit) { // Near the mark, wherever it hides least of what is lit.
    const frame = root.getBoundingClientRect(), [w, h] = [tip.offsetWidth, tip.offsetHeight];
    const [x, y] = pointer ?? centre(own), boxes = [own, ...lit.map((each) => each.getBoundingClientRect())];
    boxes.push(...Array(9).fill({ left: x - 14, right: x + 14, top: y - 14, bottom: y + 14 }));
    const places = [18, 60, 120].flatMap((far) =>
      [x + far, x - far - w].flatMap((left) => [y + far, y - far - h].map((top) => {
        left = Math.max(frame.left, Math.min(left, frame.right - w));
        top = Math.max(frame.top, Math.min(top, frame.bottom - h));
        return { left, top, right: left + w, bottom: top + h, far };
      })));
    const best = least(places, (place) => boxes.reduce((sum, box) => sum + overlap(place, box), 4 * place.far));
    Object.assign(tip.style, { left: `${best.left - frame.left}px`, top: `${best.top - frame.top}px` });
  }

  function paint() { // Marks that did not change stay in the page, so only new ones move.
    const frame = model.get("frame"), wanted = new Set(frame.marks ? frame.marks.split("\n") : []);
    const parser = marks.cloneNode(), fresh = [...wanted].filter((html) => !nodes.has(html));
    for (const [html, node] of nodes) if (!wanted.has(html)) node.remove(), nodes.delete(html);
    parser.innerHTML = fresh.join("");
    [...parser.children].forEach((node, place) => {
      node.tags = node.dataset.tags?.split(" ") ?? [];
      nodes.set(fresh[place], node);
    });
    let next = marks.firstChild;
    for (const html of wanted)
      if (nodes.get(html) === next) next = next.nextSibling;
      else marks.insertBefore(nodes.get(html), next);
    svg.setAttribute("viewBox", `0 0 ${frame.width} ${frame.height}`);
    caption.textContent = frame.caption;
    caption.classList.toggle("error", frame.is_error);
    if (pointer && !drag) light(under(pointer));
    else if (pointed) light(pointed.isConnected ? pointed : targets().find((each) => each.dataset.tags === pointed.dataset.tags));
  }

  function ask(request) { // One request is in flight. Of a drag's, only the newest waits, so it never falls behind.
    if (request?.isDrag && waiting.at(-1)?.isDrag) waiting.pop();
    if (request) waiting.push(request);
    if (isAsking || !waiting.length) return;
    isAsking = true;
    timer = setTimeout(() => {
      [isAsking, waiting.length, notice.textContent] = [false, 0, SILENT];
    }, PATIENCE);
    try { model.send({ ...waiting.shift(), view: me }); } catch { notice.textContent = SILENT; }
  }
  const greet = () => isAsking || ask({});
  const under = ([x, y]) => root.getRootNode().elementFromPoint(x, y)?.closest("[data-tip]");

  function inSheet({ clientX, clientY }, frame) {
    return [(clientX - frame.left) * frame.scale, (clientY - frame.top) * frame.scale];
  }
  root.onpointerdown = (event) => {
    const mark = event.target.closest("[data-tip]"), sets = read(mark, "sets"), how = read(mark, "drag");
    if (event.button) return;
    pointer = [event.clientX, event.clientY];
    light(mark);
    if (sets) ask({ sets });
    if (!how) return;
    const { left, top, width } = svg.getBoundingClientRect(), frame = { left, top, scale: svg.viewBox.baseVal.width / width };
    drag = { sets, how, frame, start: inSheet(event, frame), last: how[2] };
    const box = mark.getBoundingClientRect();
    held.style.cssText = `left: ${box.x - left}px; top: ${box.y - top}px; width: ${box.width}px; height: ${box.height}px`;
    root.style.cursor = mark.getAttribute("cursor");
    root.setPointerCapture(event.pointerId); // Not on the mark, which the next frame replaces.
  };
  root.addEventListener("touchmove", (event) => drag && event.preventDefault(), { passive: false });
  root.onpointermove = (event) => {
    pointer = [event.clientX, event.clientY];
    const mark = event.target.closest("[data-tip]");
    if (!drag) return void (mark === pointed || light(mark));
    const [, control, start, [perX, perY], stops] = drag.how, [x, y] = inSheet(event, drag.frame);
    const [across, down] = [x - drag.start[0], y - drag.start[1]];
    if (!drag.hasMoved && Math.hypot(across, down) < 3) return;
    const nearest = least(stops, ([, left, top, w, h]) =>
      Math.hypot(Math.max(left - x, 0, x - left - w), Math.max(top - y, 0, y - top - h)));
    const value = nearest?.[0] ?? start + Math.round(across * perX + down * perY);
    [drag.hasMoved, tip.textContent, held.hidden] = [true, "", !nearest]; // What is dropped on a stop goes with the hand.
    held.style.translate = `${across / drag.frame.scale}px ${down / drag.frame.scale}px`;
    if (value !== drag.last) ask({ sets: { ...drag.sets, [control]: (drag.last = value) }, isDrag: true });
  };
  root.onlostpointercapture = () => ([drag, root.style.cursor, held.hidden] = [null, "", true]);
  root.onpointerleave = (event) => event.pointerType === "touch" || ((pointer = null), light(null));
  root.onblur = () => pointer || light(null);

  function neighbour(key) { // Left and right go in reading order, and up and down to the nearest mark that way.
    const places = new Map(targets().map((each) => [each, centre(each.getBoundingClientRect())]));
    const inOrder = [...places].sort(([, a], [, b]) => Math.round(a[1]) - Math.round(b[1]) || a[0] - b[0]).map(([each]) => each);
    if (key === "Home" || key === "End" || !places.has(pointed)) return inOrder.at(key === "End" ? -1 : 0);
    const way = key === "ArrowLeft" || key === "ArrowUp" ? -1 : 1, [x, y] = places.get(pointed);
    if (key === "ArrowLeft" || key === "ArrowRight") return inOrder.at((inOrder.indexOf(pointed) + way) % inOrder.length);
    const beyond = [...places].filter(([, place]) => (place[1] - y) * way > 4);
    return least(beyond, ([, place]) => Math.abs(place[0] - x) + 2 * Math.abs(place[1] - y))?.[0] ?? pointed;
  }
  root.onkeydown = (event) => { // Every key that the picture does not use goes on to the notebook, such as save and run.
    const sets = read(pointed, "sets"), control = read(pointed, "drag")?.[1], by = { "+": 1, "=": 1, "-": -1 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && !by)) return;
    if (/^(Arrow|Home$|End$)/.test(event.key)) (pointer = null), light(neighbour(event.key));
    else if (by && control) ask({ sets, adds: { [control]: by } }); // A change and not a value, so that quick presses all count.
    else if ([" ", "Enter"].includes(event.key) && sets) ask({ sets });
    else if (event.key === "Escape" && pointed) light(null);
    else return;
    event.preventDefault();
    event.stopPropagation();
  };

  model.on("change:frame", paint);
  model.on("comm_live_update", greet);
  model.on("msg:custom", ({ view, says }) => {
    if (view !== me) return;
    clearTimeout(timer);
    [isAsking, notice.textContent] = [false, says ?? ""];
    ask();
  });
  // Python lays the picture out for the width that it has, so that text keeps its size.
  // Touching a control finds out whether it is there.
  const watcher = new ResizeObserver(() => {
    const around = el.closest(".explainer");
    if (around) Object.assign(around, { onpointerenter: greet, onkeyup: greet, onkeydown: goToTheEnd });
    if (root.clientWidth && root.clientWidth !== width) ask({ width: (width = root.clientWidth) });
  });
  watcher.observe(root);
  paint();
  return () => (watcher.disconnect(), clearTimeout(timer));
}

export default { render };
