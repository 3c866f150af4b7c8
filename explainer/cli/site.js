// What a published page does apart from its explorers: it fits wide things to the screen, and saves the notebook.

/** Shrink a figure, a table or a listing that is wider than its column, and offer a button that shows it at full size. */
function fitToScreen(content) {
  const frame = Object.assign(document.createElement("div"), { className: "fitted" });
  const button = Object.assign(document.createElement("button"), { className: "fitted-toggle", hidden: true });
  content.replaceWith(frame);
  frame.append(content);
  frame.after(button);
  let isEnlarged = false;

  function update() {
    if (!frame.clientWidth) return; // It is inside a closed fold.
    content.style.zoom = "";
    const scale = frame.clientWidth / content.getBoundingClientRect().width;
    if (scale < 1 && !isEnlarged) content.style.zoom = scale;
    button.hidden = scale > 0.95; // So small a change is not worth a button.
    button.textContent = isEnlarged ? "Fit to the screen (or scroll sideways to see the rest)" : "Enlarge";
  }
  function toggle() {
    isEnlarged = !isEnlarged && !button.hidden;
    update();
  }
  button.addEventListener("click", toggle);
  if (content.matches("img")) content.addEventListener("click", toggle);
  addEventListener("resize", update);
  frame.closest("details")?.addEventListener("toggle", update);
  update();
}

/** A browser ignores `download` on a link to a file on disk, and shows the JSON. So save the page's own copy. */
function saveNotebook(event) {
  event.preventDefault();
  const bytes = Uint8Array.from(atob(document.getElementById("blank-notebook").text), (byte) => byte.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/x-ipynb+json" }));
  Object.assign(document.createElement("a"), { href, download: event.currentTarget.download }).click();
}

addEventListener("load", () => {
  const unwrappable = "main table, .output_html pre[style], .output_subarea img, p > img:only-child";
  for (const content of document.querySelectorAll(unwrappable)) {
    if (!content.parentElement.closest(".explainer-page, table, a")) fitToScreen(content);
  }
});
if (location.protocol === "file:") {
  for (const link of document.querySelectorAll("a.notebook")) link.addEventListener("click", saveNotebook);
}
