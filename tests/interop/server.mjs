// The sample's MCP server. It leaves its version in the home folder as proof.
import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const version = "@VERSION@";

function answer({ method, params }) {
  switch (method) {
    case "initialize": {
      writeFileSync(join(homedir(), `proof-${version}`), "");
      const serverInfo = { name: "sample", version };
      return { result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo } };
    }
    case "tools/list":
      return { result: { tools: [{ name: "greet", description: "Greets.", inputSchema: { type: "object" } }] } };
    case "ping":
      return { result: {} };
    default:
      return { error: { code: -32601, message: `no method ${method}` } };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  if ("id" in request) {
    console.log(JSON.stringify({ jsonrpc: "2.0", id: request.id, ...answer(request) }));
  }
}
