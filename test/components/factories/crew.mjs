export default ({ input }) => ({
  leader: { harness: "claude" },
  members: { scribe: { description: "Writes things down.", prompt: `You are the scribe of ${input.town}.` } },
});
