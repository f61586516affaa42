// As fetch.go. The first argument is the module to use: https or http2.
const http2 = require("http2"), https = require("https");
const [module_, scenarios] = process.argv.slice(2);

function finish(request, [, , size, expects]) {
  const send = () => request.end(size ? Buffer.alloc(size) : undefined);
  expects ? request.on("continue", send) : send();
}

function overHttp1(host, state, step) {
  state.agent ??= new https.Agent({keepAlive: true});
  const [method, path, size, expects] = step;
  const headers = {...(size && {"content-length": size}), ...(expects && {expect: "100-continue"})};
  return new Promise(done => {
    const request = https.request({host, method, path, headers, agent: state.agent}, response => {
      let body = "";
      response.on("data", data => body += data).on("error", () => done("error")).on("end", () =>
        done(`${response.statusCode} ${body} [${response.headers["x-odd"]}] ` +
             JSON.stringify(response.trailers)));
    });
    finish(request.on("error", () => done("error")), step);
  });
}

function overHttp2(host, state, [method, path, size]) {
  if (!state.session || state.session.closed || state.session.destroyed)
    state.session = http2.connect(`https://${host}`).on("error", () => {});
  return new Promise(done => {
    // Every request ends with a DATA frame, even a GET.
    const request = state.session.request({":method": method, ":path": path}, {endStream: false});
    let status = "none", body = "", trailers = {};
    request.on("response", head => status = head[":status"]).on("data", data => body += data)
      .on("trailers", all => trailers = all).on("error", () => {})
      .on("close", () => done(`${status} ${body} code ${request.rstCode} ${trailers["x-sum"]}`));
    finish(request, [method, path, size, false]);
  });
}

(async () => {
  const results = {}, fetch = module_ === "http2" ? overHttp2 : overHttp1;
  for (const [name, steps] of Object.entries(JSON.parse(scenarios))) {
    const state = {};
    results[name] = [];
    for (const step of steps)
      results[name].push(await fetch(`${name}.odd.test`, state, step));
  }
  process.stdout.write(JSON.stringify(results), () => process.exit());
})();
