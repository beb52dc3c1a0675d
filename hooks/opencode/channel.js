// What OpenCode 2's service and its terminal interface say to each other about loops.
const object = { type: "object" }

export const CHANNEL = {
  id: "ralph-loop",
  methods: { terminal: { input: object, output: object } },
  events: { show: { schema: object } },
}
