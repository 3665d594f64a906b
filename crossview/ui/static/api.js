// HTTP requests, each with the link's token.

const token = new URLSearchParams(location.search).get("token");

export function address(path, parameters = {}) {
  return `${path}?${new URLSearchParams({ ...parameters, token })}`;
}

export async function request(path, parameters, options) {
  const response = await fetch(address(path, parameters), options).catch(() => {
    throw new Error("The server cannot be reached. Try again when it is back.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const get = async (path, parameters) => (await request(path, parameters)).json();

export const post = (path, body) =>
  request(path, {}, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });
