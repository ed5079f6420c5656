// The address holds the view and what is chosen in it, as in `#/session/s1?run=r1&tab=Timeline`.

export function address() {
  const [path, query] = location.hash.split(/\?(.*)/s);
  return {
    path: path || "#/",
    session: sessionIn(path),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Empty values are left out. */
export function href(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** Notes a choice in the address. The view is not drawn anew, and Back still leaves it. */
export function remember(choices) {
  const { path, query } = address();
  history.replaceState(null, "", href(path, { ...query, ...choices }));
}

function sessionIn(path) {
  try {
    return decodeURIComponent(path.match(/^#\/session\/(.+)/)?.[1] ?? "");
  } catch {
    return "";
  }
}
