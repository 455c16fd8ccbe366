package console

import "strconv"

// pager is the way to the other pages of a long list. A URL is empty if there is no such page.
type pager struct {
	First, Last, Total int // counting from 1
	Previous, Next     string
}

// pageNumber counts from 1.
func (v *visit) pageNumber() int {
	number, err := strconv.ParseInt(v.URL.Query().Get("page"), 10, 32)
	if err != nil {
		return 1
	}
	return max(int(number), 1)
}

// hereWith is the page's own URL with one parameter set.
func (v *visit) hereWith(name, value string) string {
	query := v.URL.Query()
	query.Set(name, value)
	return "." + v.URL.EscapedPath() + "?" + query.Encode()
}

// pageOf returns the part of a list that the visit asks for, or the last part if the list has since become shorter.
func pageOf[T any](v *visit, items []T, size int) ([]T, pager) {
	number := min(v.pageNumber(), max((len(items)+size-1)/size, 1))
	start := (number - 1) * size
	shown := firstOf(items[start:], size)
	p := pager{First: start + 1, Last: start + len(shown), Total: len(items)}
	if number > 1 {
		p.Previous = v.hereWith("page", strconv.Itoa(number-1))
	}
	if p.Last < p.Total {
		p.Next = v.hereWith("page", strconv.Itoa(number+1))
	}
	return shown, p
}
