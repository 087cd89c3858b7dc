"use strict";

const FLICK_MS = 700;
const ZOOM = 2;
const collator = new Intl.Collator(undefined, { numeric: true });

// Empty cells go last, whichever way a column is sorted.
function sortBy(heading, direction) {
  const body = heading.closest("table").tBodies[0];
  const sign = direction === "ascending" ? 1 : -1;
  const entries = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: cell.dataset.value ?? cell.textContent.trim() };
  });
  const compare = heading.classList.contains("n") ? (a, b) => a - b : collator.compare;
  entries.sort((a, b) => !a.key - !b.key || sign * compare(a.key, b.key));
  body.replaceChildren(...entries.map(({ row }) => row));
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = direction;
}

for (const heading of document.querySelectorAll(".sortable thead th:has(button)")) {
  heading.addEventListener("click", () => {
    sortBy(heading, heading.ariaSort === "ascending" ? "descending" : "ascending");
    heading.dispatchEvent(new Event("sorted", { bubbles: true }));
  });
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

// Fill the window with a figure's picture. The place `x`, `y` (from 0 to 1) comes to the middle.
function enlarge(figure, x = 0.5, y = 0.5) {
  const [view, image] = [figure.querySelector(".view"), figure.querySelector("img")];
  figure.style.minHeight = `${figure.offsetHeight}px`; // So that the page beneath keeps its place.
  view.style.setProperty("--width", `${ZOOM * image.naturalWidth}px`);
  view.classList.add("enlarged");
  view.focus({ preventScroll: true });
  view.scrollTo(x * image.width - view.clientWidth / 2, y * image.height - view.clientHeight / 2);
}

// Returns whether a picture was enlarged.
function shrink() {
  const view = document.querySelector(".enlarged");
  view?.classList.remove("enlarged");
  view?.parentElement.removeAttribute("style");
  return Boolean(view);
}

const figures = [...document.querySelectorAll("figure")];
for (const figure of figures) {
  figure.addEventListener("click", ({ target, offsetX, offsetY }) => {
    if (target.closest(".flicker, a") || shrink()) return;
    if (target.matches("img")) enlarge(figure, offsetX / target.width, offsetY / target.height);
    if (target.matches(".enlarge")) enlarge(figure);
  });
}

function enlargeNearest() {
  const distance = (figure) => {
    const { top, bottom } = figure.getBoundingClientRect();
    return Math.max(top - innerHeight / 2, innerHeight / 2 - bottom);
  };
  const shown = figures.filter((figure) => !figure.closest("details:not([open])"));
  if (!shrink() && shown.length) enlarge(shown.reduce((a, b) => (distance(b) < distance(a) ? b : a)));
}

// A picture's own style hides its outlines when its address ends in #plain.
const outlines = document.getElementById("outlines");
outlines?.addEventListener("click", () => {
  const hide = outlines.ariaPressed === "false";
  outlines.ariaPressed = String(hide);
  for (const image of document.querySelectorAll("img.outlined")) image.src = image.src.split("#")[0] + (hide ? "#plain" : "");
});

// A key presses the control that names it. The browser's own shortcuts, and a key held down, decide nothing.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const key = event.key.toLowerCase();
  if (key === "escape") shrink();
  else if (key === "z") enlargeNearest();
  else if (!(key.startsWith("arrow") && document.querySelector(".enlarged"))) {
    [...document.querySelectorAll("[aria-keyshortcuts]")].find((each) => each.ariaKeyShortcuts.toLowerCase() === key)?.click();
  }
});
