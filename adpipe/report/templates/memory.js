"use strict";

// What the browser remembers of this study, for every tab and until another day.
//
// Firefox gives each local file a storage of its own. There, memory.html keeps the one true copy: each page holds it in
// a hidden frame, sends it every change, and copies back all that it has.

const PREFIX = `${new URL("..", document.currentScript.src)} `;
const recall = (name) => JSON.parse(localStorage.getItem(PREFIX + name));
const store = (entries) => entries.forEach(([key, text]) => key.startsWith(PREFIX) && localStorage.setItem(key, text));
let send = async () => {};

// The promise is kept once it is safe to leave the page.
function keep(name, value) {
  const entries = [[PREFIX + name, JSON.stringify(value)]];
  store(entries);
  return send(entries);
}

if (location.pathname.endsWith("/memory.html")) {
  addEventListener("message", ({ source, data, ports }) => {
    if (source !== parent) return;
    store(data);
    ports[0].postMessage(Object.entries(localStorage).filter(([key]) => key.startsWith(PREFIX)));
  });
} else if (CSS.supports("-moz-appearance", "none")) {
  const frame = Object.assign(document.createElement("iframe"), { src: new URL("memory.html", document.currentScript.src), hidden: true });
  const loaded = new Promise((done) => frame.addEventListener("load", done));
  document.body.append(frame);
  let waiting = 0;
  send = async (entries) => {
    waiting += 1;
    await loaded;
    const { port1, port2 } = new MessageChannel();
    frame.contentWindow.postMessage(entries, "*", [port2]);
    const { data } = await new Promise((done) => (port1.onmessage = done));
    if (--waiting) return; // This answer lacks a later change.
    store(data);
    dispatchEvent(new Event("storage"));
  };
  for (const event of ["pageshow", "focus"]) addEventListener(event, () => send([]));
}
