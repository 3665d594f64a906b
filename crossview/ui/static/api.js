// HTTP requests, each with the link's token.

const token = new URLSearchParams(location.search).get("token");

/** An error whose message is written for the person at the page. */
export class Refusal extends Error {}

export function address(path, parameters = {}) {
  return `${path}?${new URLSearchParams({ ...parameters, token })}`;
}

export async function request(path, parameters, options) {
  const response = await fetch(address(path, parameters), options).catch((cause) => {
    throw new Refusal("The server cannot be reached. Try again when it is back.", { cause });
  });
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

export const get = async (path, parameters) => (await request(path, parameters)).json();

export const post = (path, body, parameters = {}) =>
  request(path, parameters, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });

export async function upload(path, file, limitBytes) {
  if (file.size > limitBytes) throw new Refusal(`${file.name} is over the limit of ${limitBytes / 1e6} MB.`);
  return (await post(path, file, { name: file.name })).json();
}
