// The sample's hooks, written for Claude Code alone: context at the start of a session, and a guard before a tool call.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const { hook_event_name: event, tool_input: input } = JSON.parse(readFileSync(0, "utf8"));

function reply(members) {
  console.log(JSON.stringify({ hookSpecificOutput: { hookEventName: event, ...members } }));
}

// Each way in which a guard can refuse, by the name of the file that the call would make.
const refusals = {
  "made-despite-exit": () => {
    console.error("Refused.");
    process.exitCode = 2;
  },
  "made-despite-silent-exit": () => (process.exitCode = 2),
  "made-despite-deny": () => reply({ permissionDecision: "deny", permissionDecisionReason: "Refused." }),
  "made-despite-block": () => console.log(JSON.stringify({ decision: "block", reason: "Refused." })),
};

if (event === "PreToolUse") {
  const target = input.command ?? input.file_path ?? "";
  refusals[target.split(/[ /]/).pop()]?.();
} else if (!existsSync(join(homedir(), "no-context"))) {
  reply({ additionalContext: "Marked context@@VERSION@ here." });
}
