// A certificate authority and a transparency log on loopback, made of @sigstore/mock's parts.
// Usage: node sigstore_server.mjs NODE_MODULES. It prints its address and public keys, and ends with its input.
import { createHash, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const load = createRequire(`${process.argv[2]}/`);
const { fulcioHandler, initializeCA, initializeCTLog } = load("@sigstore/mock/dist/fulcio");
const { rekorHandler, initializeTLog } = load("@sigstore/mock/dist/rekor");

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;

const newKeys = () => generateKeyPairSync("ec", { namedCurve: "P-256" });
const certificateLogKeys = newKeys();
const logKeys = newKeys();
const authority = await initializeCA(newKeys(), await initializeCTLog(certificateLogKeys));
const fulcio = fulcioHandler(authority, { subjectClaim: "certified_as" });
const rekor = rekorHandler(await initializeTLog(url, logKeys));

const sha256 = (data) => ({ algorithm: "sha256", value: createHash("sha256").update(data).digest("hex") });

// The mock wants the token in the body, and the request as bare PEM.
function certify(request, body) {
  return fulcio.fn(JSON.stringify({
    credentials: { oidcIdentityToken: request.headers.authorization.replace("Bearer ", "") },
    certificateSigningRequest: Buffer.from(body.certificateSigningRequest, "base64").toString(),
  }));
}

// The mock logs whatever it is given. A real log keeps only hashes, the signature and the certificate.
function record(_request, body) {
  const { envelope, verifiers } = body.spec.proposedContent;
  const { payload, signatures } = JSON.parse(envelope);
  const spec = {
    envelopeHash: sha256(envelope),
    payloadHash: sha256(Buffer.from(payload, "base64")),
    signatures: [{ signature: signatures[0].sig, verifier: verifiers[0] }],
  };
  return rekor.fn(JSON.stringify({ ...body, spec }));
}

server.on("request", async (request, response) => {
  const handle = request.url.startsWith(fulcio.path) ? certify : record;
  const answer = await handle(request, JSON.parse(await text(request)));
  response.writeHead(answer.statusCode, { "Content-Type": "application/json" }).end(answer.response);
});

const publicKey = (keys) => keys.publicKey.export({ format: "der", type: "spki" }).toString("base64");
console.log(JSON.stringify({
  url,
  authority: authority.rootCertificate.toString("base64"),
  certificateLog: publicKey(certificateLogKeys),
  log: publicKey(logKeys),
}));
process.stdin.on("end", () => process.exit()).resume();
