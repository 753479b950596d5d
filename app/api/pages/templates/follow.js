// Fetches the page again, and swaps in the parts that changed. What the reader opened stays open.
const parts = (page) => [...page.querySelectorAll("header, main > [id]")];
let shown = new Map(parts(document).map((part) => [part.id, part.outerHTML]));

// By their titles, less the figures in them, which change.
function folds(part) {
  const found = new Map();
  for (const fold of part.querySelectorAll("details")) {
    let key = fold.firstElementChild.textContent.replace(/[\d,]|s\b/g, "");
    while (found.has(key)) key += "+";
    found.set(key, fold);
  }
  return found;
}

// Replaces no more than has changed, so that selected text stays selected.
function patch(old, fresh) {
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  if (before.length !== after.length || !old.cloneNode().isEqualNode(fresh.cloneNode())) {
    old.replaceWith(fresh);
    return fresh;
  }
  before.forEach((child, at) => child.isEqualNode(after[at]) || patch(child, after[at]));
  return old;
}

function update(fresh) {
  const next = new Map(parts(fresh).map((part) => [part.id, part.outerHTML]));
  for (const id of shown.keys()) if (!next.has(id)) document.getElementById(id).remove();
  let previous = null;
  for (let part of parts(fresh)) {
    const old = document.getElementById(part.id);
    if (!old) {
      previous.tagName === "HEADER" ? document.querySelector("main").prepend(part) : previous.after(part);
    } else if (shown.get(part.id) !== next.get(part.id)) {
      const before = folds(old);
      for (const [key, fold] of folds(part)) fold.open = (before.get(key) ?? fold).open;
      part = patch(old, part);
    } else {
      part = old;
    }
    previous = part;
  }
  shown = next;
  document.title = fresh.title;
}

async function read() {
  const reply = await fetch(location.origin + location.pathname + location.search, {
    headers: { Accept: "text/html" },
    signal: AbortSignal.timeout(15000),
  });
  if (!reply.ok && reply.status !== 404) return null;
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

async function follow() {
  if (!document.hidden) {
    const fresh = await read().catch(() => null);
    document.getElementById("offline").hidden = Boolean(fresh);
    if (fresh) update(fresh);
    if (fresh && !fresh.querySelector("script")) return;
  }
  setTimeout(follow, 2000);
}
setTimeout(follow, 2000);
