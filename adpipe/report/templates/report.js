"use strict";

const FLICK_MS = 700;
const collator = new Intl.Collator(undefined, { numeric: true });

// Empty cells go last, whichever way a column is sorted.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const isNumeric = heading.classList.contains("n");
  const entries = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: cell.dataset.value ?? cell.textContent.trim() };
  });
  const compare = isNumeric ? (a, b) => a - b : collator.compare;
  entries.sort((a, b) => !a.key - !b.key || sign * compare(a.key, b.key));
  body.replaceChildren();
  for (const { row } of entries) body.append(row);
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

for (const heading of document.querySelectorAll(".sortable thead th:has(button)")) {
  heading.addEventListener("click", () => sortBy(heading));
}

// Ticks are kept by subject. A browser would restore them by position, onto other people once the table had been sorted.
const ticks = [...document.querySelectorAll("#quality input")];
const ticksKey = `ticked ${location.pathname}`;

function showTicks() {
  const labels = ticks.filter((box) => box.checked).map((box) => box.value);
  document.getElementById("ticked").textContent = labels.join(" ") || "ID";
  sessionStorage.setItem(ticksKey, JSON.stringify(labels));
}

if (ticks.length) {
  const kept = new Set(JSON.parse(sessionStorage.getItem(ticksKey)));
  for (const box of ticks) box.checked = kept.has(box.value);
  document.getElementById("quality").addEventListener("change", showTicks);
  showTicks();
}

for (const flicker of document.querySelectorAll(".flicker")) {
  const button = flicker.querySelector("button");
  const frames = flicker.querySelectorAll("img");
  let shown = 0;
  const flick = () => {
    shown = (shown + 1) % frames.length;
    frames.forEach((frame, index) => frame.classList.toggle("shown", index === shown));
  };
  let timer = null;
  const play = (on) => {
    clearInterval(timer);
    timer = on ? setInterval(flick, FLICK_MS) : null;
    button.textContent = on ? "Pause" : "Play";
  };
  flicker.addEventListener("click", (event) => {
    play(event.target === button && !timer);
    if (event.target !== button) flick();
  });
  play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
}
