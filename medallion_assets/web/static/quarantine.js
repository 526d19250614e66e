// Makes the quarantine page quicker: ticking many rows, editing a cell in place, and keys. The page works without it.

const search = document.querySelector("input[type=search]");
const tickedRows = document.getElementById("ticked-rows");
const editor = document.getElementById("cell-editor");

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("textarea, select, input:not([type=checkbox])")) {
    event.preventDefault();
    search.focus();
  }
});
if (tickedRows) enableTicking();
if (editor) enableEditing();

// The box in the heading ticks the page, and Shift ticks a range. The buttons wait until rows have been chosen.
function enableTicking() {
  const boxes = [...document.querySelectorAll(".tick input[name=row]")];
  const wholePage = document.getElementById("tick-page");
  const allMatching = tickedRows.elements.rows;
  let lastClicked = null;

  function showChoice() {
    const ticked = boxes.filter((box) => box.checked).length;
    wholePage.checked = ticked === boxes.length;
    wholePage.indeterminate = ticked > 0 && ticked < boxes.length;
    // Whoever unticks a row no longer means all rows that match.
    if (!wholePage.checked) allMatching.checked = false;
    document.getElementById("ticked-count").textContent = ticked && !allMatching.checked ? `${ticked} ticked` : "";
    for (const button of tickedRows.querySelectorAll("button")) button.disabled = !ticked && !allMatching.checked;
  }

  function tick(some, isTicked) {
    for (const box of some) box.checked = isTicked;
    showChoice();
  }

  boxes.forEach((box, index) => {
    box.addEventListener("click", (event) => {
      const other = event.shiftKey ? (lastClicked ?? index) : index;
      lastClicked = index;
      tick(boxes.slice(Math.min(index, other), Math.max(index, other) + 1), box.checked);
    });
  });
  wholePage.addEventListener("change", () => tick(boxes, wholePage.checked));
  allMatching.addEventListener("change", () => tick(boxes, allMatching.checked));
  wholePage.hidden = false;
  // After "Back", the browser ticks the boxes again before this event.
  window.addEventListener("pageshow", showChoice);
  showChoice();
}

// A click or Enter opens the editor at a cell. The cells are one stop for Tab, and the arrow keys move among them.
function enableEditing() {
  const body = document.querySelector(".held-rows tbody");
  const form = editor.querySelector("form");
  const { new_value: text, set_null: isNull } = form.elements;

  function open(cell) {
    const isKnown = "value" in cell.dataset;
    form.elements.row.value = cell.closest("tr").dataset.row;
    form.elements.column.value = cell.dataset.column;
    document.getElementById("cell-editor-title").textContent = `New value of ${cell.dataset.column}`;
    text.value = (isKnown && JSON.parse(cell.dataset.value)) || "";
    text.placeholder = isKnown ? "" : "Type the whole new value";
    isNull.checked = text.readOnly = false;
    editor.showModal();
    const place = cell.getBoundingClientRect();
    editor.style.left = `${Math.max(12, Math.min(place.left, innerWidth - editor.offsetWidth - 24))}px`;
    editor.style.top = `${Math.max(12, Math.min(place.top, innerHeight - editor.offsetHeight - 12))}px`;
    text.select();
  }

  function focusOn(cell) {
    if (!cell?.hasAttribute("tabindex")) return;
    body.querySelector("td[tabindex='0']").tabIndex = -1;
    cell.tabIndex = 0;
    cell.focus();
  }

  body.querySelectorAll("td:not(.tick, .problem)").forEach((cell, index) => (cell.tabIndex = index ? -1 : 0));
  body.addEventListener("click", (event) => {
    const cell = event.target.closest("[data-column]");
    const isSelectingText = !getSelection().isCollapsed && !event.target.closest("button");
    if (!cell || isSelectingText || !event.target.closest("td[data-column], mark, button")) return;
    event.preventDefault();
    focusOn(cell);
    open(cell);
  });
  body.addEventListener("keydown", (event) => {
    const cell = event.target;
    if (!cell.matches("td") || event.altKey || event.metaKey) return;
    const neighbours = {
      ArrowLeft: cell.previousElementSibling,
      ArrowRight: cell.nextElementSibling,
      ArrowUp: cell.parentElement.previousElementSibling?.cells[cell.cellIndex],
      ArrowDown: cell.parentElement.nextElementSibling?.cells[cell.cellIndex],
    };
    if (event.key in neighbours) focusOn(neighbours[event.key]);
    else if (event.key === "Enter" && cell.dataset.column) open(cell);
    else return;
    event.preventDefault();
  });

  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target === text && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      form.requestSubmit();
    }
  });
  isNull.addEventListener("change", () => {
    text.readOnly = isNull.checked;
    text.value = "";
    text.placeholder = isNull.checked ? "NULL" : "";
  });
  document.getElementById("cancel-edit").addEventListener("click", () => editor.close());
  window.addEventListener("pageshow", () => editor.close());
}
