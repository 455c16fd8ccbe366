package report

// ConsoleLink is what the console command prints when it starts.
type ConsoleLink struct {
	URL string `json:"sign_in_url"`
}

// Text writes the link on a line of its own, so that a terminal can open it.
func (c ConsoleLink) Text(p *Page) {
	p.Line("The console is running. This link signs you in, once:")
	p.Line("%s", c.URL)
	p.Line("Ctrl-C stops it.")
}
