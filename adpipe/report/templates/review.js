"use strict";

// Verdicts on subjects, and the quality table's order. memory.js keeps them.

// A verdict is kept by subject, never by position, and holds only for the images that it was given on.
function verdictOn({ label, images }) {
  const kept = recall(`verdict ${label}`);
  return kept?.images === images ? kept.verdict : "";
}

const decide = ({ label, images }, verdict) => keep(`verdict ${label}`, { images, verdict });

// Now, whenever the page comes back from the browser's history, and whenever another tab decides.
function keepShowing(show) {
  show();
  for (const event of ["pageshow", "storage"]) addEventListener(event, show);
}

function setUpTable(table) {
  const body = table.tBodies[0];
  const worstFirst = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const { edition } = table.dataset;
  let last = null; // The subject whose page was seen last.
  const linked = () => [...body.rows].filter((row) => row.querySelector("a"));

  function keepOrder() {
    const heading = headings.find((each) => each.ariaSort);
    const subjects = linked().map((row) => [row.dataset.label, row.querySelector("a").textContent]);
    keep("order", { edition, subjects, column: heading?.cellIndex, direction: heading?.ariaSort });
  }

  function showOrder() {
    const order = recall("order");
    const place = new Map(order?.edition === edition ? order.subjects.map(([label], index) => [label, index]) : []);
    const rank = (row) => place.get(row.dataset.label) ?? place.size;
    const rows = [...worstFirst].sort((a, b) => rank(a) - rank(b));
    if (rows.some((row, index) => row !== body.rows[index])) body.replaceChildren(...rows);
    for (const each of headings) each.ariaSort = place.size && each.cellIndex === order.column ? order.direction : null;
  }

  function show() {
    showOrder();
    const seen = recall("last");
    for (const row of body.rows) {
      const box = row.querySelector("input");
      row.dataset.verdict = box ? verdictOn(row.dataset) : "";
      row.classList.toggle("last", row.dataset.label === seen);
      if (box) box.checked = row.dataset.verdict === "rejected";
    }
    if (last !== seen) table.querySelector(".last")?.scrollIntoView({ block: "nearest" });
    last = seen;
    const given = (verdict) => [...body.rows].filter((row) => row.dataset.verdict === verdict);
    const waiting = given("").filter((row) => row.dataset.status === "ok");
    document.getElementById("ticked").textContent = given("rejected").map((row) => row.dataset.label).join(" ") || "ID";
    document.getElementById("progress").textContent =
      `${given("accepted").length} accepted, ${given("rejected").length} rejected, ${waiting.length} to check.`;
    const resume = document.getElementById("resume");
    resume.hidden = !waiting.length;
    if (waiting.length) resume.href = waiting[0].querySelector("a").href;
  }

  // A rejection has done its work, and must not come back with a subject who is taken back in.
  for (const row of body.querySelectorAll("[data-status=excluded]")) decide(row.dataset, "");
  table.addEventListener("change", ({ target }) => {
    decide(target.closest("tr").dataset, target.checked ? "rejected" : "");
    show();
  });
  table.addEventListener("sorted", () => (keepOrder(), show()));
  document.getElementById("worst-first").addEventListener("click", () => (keep("order", null), show()));
  keepShowing(show);
}

function setUpSubject(bar) {
  const [previous, next] = ["prev", "next"].map((name) => bar.querySelector(`[rel=${name}]`));
  const buttons = [...bar.querySelectorAll("[value]")];
  const written = bar.querySelector(".pager").cloneNode(true);

  // The page is written in the order of the unsorted table. Past either end lies the table itself.
  function showPlace() {
    const order = recall("order");
    const index = order?.edition === bar.dataset.edition ? order.subjects.findIndex(([label]) => label === bar.dataset.label) : -1;
    for (const [link, step] of [[previous, -1], [next, 1]]) {
      const [label, name] = order?.subjects[index + step] ?? [];
      const unsorted = written.querySelector(`[rel=${link.rel}]`);
      link.href = index < 0 ? unsorted.href : label ? `sub-${label}.html` : "../quality.html";
      link.textContent = index < 0 ? unsorted.textContent : name ?? "Table";
    }
    bar.querySelector("#place").textContent = index < 0 ? written.querySelector("#place").textContent : index + 1;
  }

  function show() {
    showPlace();
    for (const button of buttons) button.ariaPressed = String(Boolean(button.value) && button.value === verdictOn(bar.dataset));
  }

  for (const button of buttons) {
    button.addEventListener("click", () => {
      decide(bar.dataset, button.value);
      show();
      if (button.value) next.click();
    });
  }
  keepShowing(show);
  addEventListener("pageshow", () => keep("last", bar.dataset.label));
}

if (storage.isFleeting) {
  document.getElementById("no-storage").hidden = false;
  for (const button of document.querySelectorAll("#review [value]")) button.remove();
}
for (const table of document.querySelectorAll("#quality")) setUpTable(table);
for (const bar of document.querySelectorAll("#review")) setUpSubject(bar);
