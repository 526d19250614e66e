// Leads from an address that lacks the session's secret prefix, as a link from Dagster does, to the page under it.
// The prefix is kept in localStorage, which a browser keeps apart for each port, as it does not for cookies.
{
  const prefix = location.pathname.match(/^\/session-[0-9a-f]+/)?.[0] ?? "";
  const known = localStorage.getItem("medallion-session");
  if ("loggedIn" in document.currentScript.dataset) {
    if (prefix) localStorage.setItem("medallion-session", prefix);
  } else if (known && known !== prefix) {
    location.replace(known + location.pathname.slice(prefix.length) + location.search + location.hash);
  }
}
