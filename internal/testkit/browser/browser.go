// Package browser drives Chromium for the console's tests. It can reach nothing but loopback.
package browser

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/hookmend/hookmend/internal/testkit/testdb"
	"github.com/hookmend/hookmend/internal/testkit/want"
)

// patience is how long a test waits for a page to say something.
const patience = 45 * time.Second

var screenshots = flag.String("screenshots", "", "save a picture of each page that a browser checks in this `folder`")

// Tab is a browser with one tab. Any error ends the test.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// Start starts Chromium, or skips the test if there is none.
func Start(t *testing.T) *Tab {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testdb.Need(t, "chromium")),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.StartTimeout(2 * time.Minute),
		chromedp.DisableGPU,
	})
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	tab := &Tab{t: t, ctx: ctx}
	tab.setScreen(desktop)
	return tab
}

func (b *Tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	want.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

// Open loads a page.
func (b *Tab) Open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

// Eval returns the value of JavaScript as text.
func (b *Tab) Eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	want.NoError(b.t, err)
	return value
}

// WaitUntil waits for JavaScript to be true, on this page or one that is loading.
func (b *Tab) WaitUntil(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+condition+`)`))
		if holds {
			return
		}
	}
	b.t.Fatalf("never true: %s\nat %s:\n%s", condition, b.Eval("location"), b.Text("body"))
}

// Sees waits until the page shows each of the parts.
func (b *Tab) Sees(parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		b.WaitUntil(fmt.Sprintf(`document.body.innerText.replace(/\s+/g, " ").includes(%q)`, part))
	}
}

// Text returns what the first element that matches a CSS selector shows.
func (b *Tab) Text(selector string) string {
	b.t.Helper()
	return b.Eval(fmt.Sprintf(`document.querySelector(%q).innerText.replace(/\s+/g, " ")`, selector))
}

// Follow clicks with the mouse on the first element that matches a CSS selector and has some text, and waits for the next page.
func (b *Tab) Follow(selector, text string) {
	b.t.Helper()
	element := fmt.Sprintf(`[...document.querySelectorAll(%q)].find(e => e.textContent.includes(%q))`, selector, text)
	b.WaitUntil(element)
	b.Eval(element + `.scrollIntoView({block: "center"})`)
	middle, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](
		`(box => [box.x + box.width / 2, box.y + box.height / 2])(`+element+`.getClientRects()[0])`))
	want.NoError(b.t, err)
	b.untilNextPage(chromedp.MouseClickXY(middle[0], middle[1]))
}

// Type presses keys. Package kb of chromedp has those that are not characters.
func (b *Tab) Type(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// Enter types text over what the focused field holds, presses Enter, and waits for the next page.
func (b *Tab) Enter(text string) {
	b.t.Helper()
	b.WaitUntil(`document.activeElement !== document.body`)
	b.Eval(`document.activeElement.select?.()`)
	b.untilNextPage(chromedp.KeyEvent(text + "\r"))
}

func (b *Tab) untilNextPage(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.Eval(`window.isEarlierPage = true`)
	b.do(step)
	b.WaitUntil(`!window.isEarlierPage`)
}

type screen struct {
	name, scheme  string
	width, height int64
}

var (
	desktop = screen{name: "", scheme: "light", width: 1280, height: 800}
	screens = []screen{{name: "-phone", scheme: "dark", width: 360, height: 740}, desktop}
)

func (b *Tab) setScreen(s screen) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(s.width, s.height))
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: s.scheme}}
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	want.NoError(b.t, err)
}

// CheckLooks checks that the page fits a dark phone and a light desktop, and has loaded nothing from elsewhere.
func (b *Tab) CheckLooks(name string) {
	b.t.Helper()
	for _, s := range screens {
		b.setScreen(s)
		// A card clips what overflows it, so the page's own width would not show that.
		overflowing := b.Eval(`[document.documentElement, ...document.querySelectorAll(".card")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.tagName)`)
		want.Equal(b.t, name+s.name+": what overflows", overflowing, "")
		isDark := b.Eval(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`)
		want.Equal(b.t, name+s.name+": is dark", isDark, fmt.Sprint(s.scheme == "dark"))
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			want.NoError(b.t, err)
			want.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, strings.ReplaceAll(name, " ", "-")+s.name+".png"), picture, 0o600))
		}
	}
	foreign := b.Eval(`performance.getEntriesByType("resource").map(r => r.name).filter(url => !url.startsWith(document.baseURI))`)
	want.Equal(b.t, name+": what it loads from elsewhere", foreign, "")
}
