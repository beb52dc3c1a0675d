// ralph-loop bridge. `ralph-loop install` writes this file; edits here are lost.
// It passes OpenCode's hooks to one Python child, and that child's calls to OpenCode.
import { version1 } from "./opencode/version1.js"
import { version2 } from "./opencode/version2.js"

const SETUP = {}

// A headless loop drives its agent from outside, and that agent must start no loop of its own.
const headless = process.env.RALPH_LOOP_ID

// Version 1 calls `server`, and then `setup` with no sessions. Version 2 calls only `setup`.
export default {
  id: "ralph-loop",
  server: async (host) => (headless ? {} : version1(host, SETUP)),
  setup: async (host) => (headless || !host.session ? undefined : version2(host, SETUP)),
}
