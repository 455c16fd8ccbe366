package source

var issues = ticketKind{event: "issues", route: "/issues", member: "issue"}

func init() {
	register(Source{
		Event:      issues.event,
		Actions:    ticketActions,
		Permission: "Issues",
		Probe:      issues.route,
		repeating:  repeatingActions,
		list:       issues.list,
		rebuild:    issues.rebuild,
	})
}
