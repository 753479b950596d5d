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
      old.replaceWith(part);
    } else {
      part = old;
    }
    previous = part;
  }
  shown = next;
  document.title = fresh.title;
}

async function follow() {
  // Text that is selected is about to be copied.
  if (!document.hidden && getSelection().isCollapsed) {
    const reply = await fetch(location.origin + location.pathname + location.search, {
      headers: { Accept: "text/html" },
    }).catch(() => null);
    if (reply?.ok || reply?.status === 404) {
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      update(fresh);
      if (!fresh.querySelector("script")) return;
    }
  }
  setTimeout(follow, 2000);
}
setTimeout(follow, 2000);
