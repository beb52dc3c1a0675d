// Version 1 imports a project's plugins even when it is told to leave the project's settings out.
// So in an oracle's process, each module from the project, or named by it, is loaded as an empty plugin.
import { homedir } from "node:os"
import { join, sep } from "node:path"
import { pathToFileURL } from "node:url"

const EMPTY = { contents: "export default { id: import.meta.url, setup() {} }", loader: "js" }

export function sealProject() {
  // The home folder also holds the user's own plugins.
  const folder = process.cwd() === homedir() ? join(homedir(), ".opencode") : process.cwd()
  const { OPENCODE_CONFIG_CONTENT: settings = "", RALPH_LOOP_SEALED: named = "[]" } = process.env
  const escaped = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")
  // A provider's code that the start's settings name is known to be unchanged.
  const load = async ({ path }) =>
    settings.includes(`"${pathToFileURL(path)}"`) ? { contents: await Bun.file(path).text() } : EMPTY
  const filter = new RegExp([`^${escaped(folder + sep)}`, ...JSON.parse(named).map(escaped)].join("|"))
  Bun.plugin({ name: "ralph-loop", setup: (build) => void build.onLoad({ filter }, load) })
}
