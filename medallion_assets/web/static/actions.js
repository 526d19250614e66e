// Keeps the page of a busy action up to date, and loads the page again when the action needs no more waiting for.
// The server holds each request for a moment while the action is busy, which paces this loop.

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

async function follow() {
  const progress = document.getElementById("progress");
  const note = document.getElementById("progress-note");
  const usualNote = note.textContent;
  for (;;) {
    try {
      const response = await fetch(location.href, { redirect: "manual" });
      if (response.status >= 502) throw new Error("The server is away");
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const latest = page.getElementById("progress");
      if (!latest) return location.reload();
      showChanges(progress, latest);
      if (note.textContent !== usualNote) note.textContent = usualNote;
    } catch {
      note.textContent = "The server does not answer. This page keeps trying.";
      await pause(2000);
    }
  }
}

// Replace only the parts that differ, so that a screen reader says only what is new.
function showChanges(shown, latest) {
  if (shown.children.length !== latest.children.length) return shown.replaceChildren(...latest.children);
  [...latest.children].forEach((part, index) => {
    const old = shown.children[index];
    if (old.isEqualNode(part)) return;
    if (part.matches("ol")) showChanges(old, part);
    else old.replaceWith(part);
  });
}

follow();
