"use strict";

// What the browser remembers of this study, for every tab and until another day.
//
// Firefox gives each local file a storage of its own. There, memory.html keeps the one true copy: each page holds it in
// a hidden frame, sends it every change, and copies back all that it has.

const PREFIX = `${new URL("..", document.currentScript.src)} `;
const PATIENCE_MS = 5000; // Links must still work where the frame never answers.

// A browser that is set to block site data throws at the very mention of its storage. The page then keeps its own.
function openStorage() {
  try {
    return localStorage;
  } catch {
    const kept = new Map();
    return { isFleeting: true, getItem: (key) => kept.get(key) ?? null, setItem: (key, text) => kept.set(key, text) };
  }
}

const storage = openStorage();
const recall = (name) => JSON.parse(storage.getItem(PREFIX + name));
const store = (entries) => entries.forEach(([key, text]) => key.startsWith(PREFIX) && storage.setItem(key, text));
let send = () => {};

function keep(name, value) {
  const entries = [[PREFIX + name, JSON.stringify(value)]];
  store(entries);
  send(entries);
}

if (location.pathname.endsWith("/memory.html")) {
  addEventListener("message", ({ source, data, ports }) => {
    if (source !== parent) return;
    store(data);
    ports[0].postMessage(Object.entries(storage).filter(([key]) => key.startsWith(PREFIX)));
  });
} else if (!storage.isFleeting && CSS.supports("-moz-appearance", "none")) {
  const frame = Object.assign(document.createElement("iframe"), { src: new URL("memory.html", document.currentScript.src), hidden: true });
  const loaded = new Promise((done) => frame.addEventListener("load", done));
  document.body.append(frame);
  let waiting = 0;
  let latest;
  const exchange = async (entries) => {
    waiting += 1;
    await loaded;
    const { port1, port2 } = new MessageChannel();
    frame.contentWindow.postMessage(entries, "*", [port2]);
    const { data } = await new Promise((done) => (port1.onmessage = done));
    if (--waiting) return; // This answer lacks a later change.
    store(data);
    dispatchEvent(new Event("storage"));
  };
  send = (entries) => (latest = exchange(entries));
  for (const event of ["pageshow", "focus"]) addEventListener(event, () => send([]));
  // Leaving would take the frame along, and lose a change that is still on its way there.
  document.addEventListener("click", async (event) => {
    const link = event.target.closest("a[href]");
    if (!link || !waiting || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    await Promise.race([latest, new Promise((done) => setTimeout(done, PATIENCE_MS))]);
    location.href = link.href;
  });
}
