"use strict";
const queryAll = (selector, within = document) => [...within.querySelectorAll(selector)];
const findings = queryAll(".finding");
const filters = document.getElementById("filters");
const selects = queryAll("#filters select");
const tip = document.getElementById("tip");

// The address describes the view. It holds an id, or filters with an optional open panel, as in
// #op=pad&kind=shape&open=ID. Every change of the view adds a history entry.

const notice = document.getElementById("notice");
const panels = queryAll("details.panel[id]");
const initiallyOpen = new Set(panels.filter((panel) => panel.open));

function applyFilters() {
  const chosen = selects.filter((select) => select.value);
  for (const finding of findings) {
    finding.hidden = chosen.some((select) => finding.dataset[select.name] !== select.value);
  }
  const shown = findings.filter((finding) => !finding.hidden);
  if (filters) filters.elements.shown.value = `${shown.length} of ${findings.length} shown`;
  return shown;
}

function setFilters(query) {
  for (const select of selects) {
    const value = query.get(select.name) ?? "";
    // A link from another run may name a value that this one lacks; it must match nothing.
    if (![...select.options].some((option) => option.value === value)) {
      select.add(new Option(value, value));
    }
    select.value = value;
  }
  return applyFilters();
}

function setCurrentPanel(current) {
  for (const panel of panels) panel.classList.toggle("current", panel === current);
}

function parseAddress() {
  const fragment = location.hash.slice(1);
  return new URLSearchParams(fragment.includes("=") ? fragment : `open=${fragment.replaceAll("+", "%2B")}`);
}

function renderAddress() {
  const query = parseAddress();
  const id = query.get("open");
  const target = id ? document.getElementById(id) : null;
  const shown = setFilters(query);
  const isFiltered = selects.some((select) => select.value);
  notice.hidden = !id || target !== null;
  notice.textContent = `This report has no finding or section "${id}". The link may be from another run.`;
  const expanded = new Set([target, ...(isFiltered && shown.length <= 3 ? shown : [])]);
  for (const panel of panels) panel.open = expanded.has(panel) || initiallyOpen.has(panel);
  setCurrentPanel(target);
  const focused = target ?? (isFiltered ? shown[0] : null);
  if (focused?.matches("details")) focused.querySelector("summary").focus({ preventScroll: true });
  (target ?? (isFiltered ? document.getElementById("findings") : null))?.scrollIntoView();
}

function recordView(panel, method = "pushState") {
  const chosen = selects.filter((select) => select.value);
  const query = new URLSearchParams(chosen.map((select) => [select.name, select.value]));
  if (panel) query.set("open", panel.id);
  const fragment = panel && !chosen.length ? encodeURIComponent(panel.id) : query;
  setCurrentPanel(panel);
  notice.hidden = true;
  if (`#${fragment}` !== (location.hash || "#")) history[method](null, "", `#${fragment}`);
}

if (filters) {
  filters.hidden = false;
  filters.addEventListener("change", () => {
    applyFilters();
    recordView(null);
  });
  filters.addEventListener("reset", () => {
    setFilters(new Map());
    recordView(null);
  });
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  const panel = target.closest("details.panel[id]");
  if (link?.href === location.href) {
    // A link to the current address fires no event.
    renderAddress();
  } else if (panel && link?.getAttribute("href").startsWith("repro/")) {
    recordView(panel, "replaceState");
  } else if (panel && target.closest("summary")?.parentElement === panel) {
    // The click toggles the panel after this handler.
    if (!panel.open || panel.matches(".current")) recordView(panel.open ? null : panel);
  }
});
addEventListener("hashchange", renderAddress);

// Copying.

async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page served over plain HTTP has no clipboard API.
    const area = Object.assign(document.createElement("textarea"), { value: text });
    area.style.cssText = "position: fixed; top: 0; opacity: 0";
    document.body.append(area);
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  const source = button.closest(".finding").querySelector(button.dataset.copy);
  const copied = await copyText(source.textContent);
  if (!copied) source.hidden = false;
  button.dataset.label ??= button.textContent;
  button.textContent = copied ? "Copied" : "Could not copy; select the text";
  button.focus();
  setTimeout(() => (button.textContent = button.dataset.label), 2000);
});

// Tooltips, and the elements that belong with the one pointed at.

let related = [];

function showTip(element) {
  for (const cell of related) cell.classList.remove("related");
  related = [];
  document.querySelector("[aria-describedby=tip]")?.removeAttribute("aria-describedby");
  tip.hidden = !element;
  if (!element) return;
  const { tip: name, note, source } = element.dataset;
  const tensors = element.closest(".tensors");
  const value = tensors ? ` = ${element.textContent.trim()}` : "";
  const verdict = element.matches(".actual .wrong") ? " (wrong)" : "";
  tip.textContent = `${name}${value}${verdict}\n${note ?? ""}`.trim();
  element.setAttribute("aria-describedby", "tip");
  const box = element.getBoundingClientRect();
  const maxLeft = document.documentElement.clientWidth - tip.offsetWidth - 4;
  tip.style.left = `${scrollX + Math.max(4, Math.min(box.left, maxLeft))}px`;
  const fitsBelow = box.bottom + tip.offsetHeight + 10 <= document.documentElement.clientHeight;
  const top = fitsBelow ? box.bottom + 6 : Math.max(4, box.top - tip.offsetHeight - 6);
  tip.style.top = `${scrollY + top}px`;
  if (!tensors) return;
  const counterpart = name.replace(/^(actual|expected)/, (role) => (role === "actual" ? "expected" : "actual"));
  related = queryAll("td", tensors).filter(
    (cell) => cell !== element && ([counterpart, source].includes(cell.dataset.tip) || cell.dataset.source === name),
  );
  for (const cell of related) cell.classList.add("related");
}

for (const type of ["mouseover", "focusin"]) {
  document.addEventListener(type, ({ target }) => showTip(target.closest?.("[data-tip]")));
}

// Each table of elements is one tab stop, and the arrow keys move within it.

function prepareTables(within) {
  for (const table of queryAll(".tensor table", within)) {
    if (table.querySelector("[tabindex]")) continue;
    for (const cell of queryAll("td", table)) cell.tabIndex = -1;
    const first = table.querySelector(".wrong") ?? table.querySelector("td");
    first.tabIndex = 0;
    // On a narrow screen, the wrong element may lie past the edge.
    table.scrollLeft = first.offsetLeft + first.offsetWidth + 4 - table.clientWidth;
  }
}

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") showTip(null);
  const cell = event.target.closest?.(".tensor td");
  if (!cell || !STEPS[event.key]) return;
  event.preventDefault();
  const [down, across] = STEPS[event.key];
  const row = cell.closest("table").rows[cell.parentElement.rowIndex + down];
  const next = row?.cells[cell.cellIndex + across];
  if (!next?.matches("td")) return;
  cell.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
});

document.addEventListener("toggle", ({ target }) => prepareTables(target), true);
queryAll(".teaser, .finding[open]").forEach(prepareTables);
// The browser restores form controls after load, so the address is applied after that too.
addEventListener("pageshow", renderAddress);
renderAddress();
