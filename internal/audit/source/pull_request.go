package source

var pullRequests = ticketKind{event: "pull_request", route: "/pulls", member: "pull_request", pullRequests: true}

func init() {
	register(Source{
		Event:      pullRequests.event,
		Actions:    ticketActions,
		Permission: "Pull requests",
		Probe:      pullRequests.route,
		repeating:  repeatingActions,
		list:       pullRequests.list,
		rebuild:    pullRequests.rebuild,
	})
}
