package inbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"golang.org/x/sync/semaphore"

	"github.com/hookmend/hookmend/internal/signature"
)

const (
	maxBodySize = 25 << 20
	// maxUnverifiedInMemory is the largest body that is kept in memory before its signature is checked.
	maxUnverifiedInMemory = 1 << 20

	unverifiedMemoryBudget = 16 << 20
	verifiedMemoryBudget   = 32 << 20
	diskBudget             = 1 << 30
)

var errTempFile = errors.New("hold a large body in the temporary folder")

// bodyBudgets limits the bytes that all requests hold together.
//
// Anyone can send a body, and its signature can be checked only at its end. Until then, a body gets a share
// of a small amount of memory, or else goes to a temporary file. So slow or large requests cannot crowd GitHub out.
type bodyBudgets struct {
	unverifiedMemory *semaphore.Weighted
	verifiedMemory   *semaphore.Weighted
	disk             *semaphore.Weighted
}

func newBodyBudgets() *bodyBudgets {
	return &bodyBudgets{
		unverifiedMemory: semaphore.NewWeighted(unverifiedMemoryBudget),
		verifiedMemory:   semaphore.NewWeighted(verifiedMemoryBudget),
		disk:             semaphore.NewWeighted(diskBudget),
	}
}

// body is one request's bytes, in memory or in a file. It must be released, even after an error.
type body struct {
	budgets *bodyBudgets
	memory  []byte
	file    *os.File

	// These are the bytes that it has taken from each budget.
	unverifiedBytes int64
	verifiedBytes   int64
	diskBytes       int64
}

// readAndVerify reads the whole body, and checks its signature. length is negative if it is not known.
func (b *body) readAndVerify(from io.Reader, length int64, verifier *signature.Verifier) error {
	err := b.read(io.TeeReader(from, verifier), length)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		return errTooLarge
	case errors.Is(err, errTempFile):
		return err
	case err != nil:
		return errCutShort
	case !verifier.Valid():
		return errBadSignature
	}
	return nil
}

func (b *body) read(from io.Reader, length int64) error {
	if length < 0 || length > maxUnverifiedInMemory {
		return b.readIntoFile(from)
	}
	hasRoom := b.budgets.unverifiedMemory.TryAcquire(length)
	if !hasRoom {
		return b.readIntoFile(from)
	}
	b.unverifiedBytes = length
	b.memory = make([]byte, length)
	_, err := io.ReadFull(from, b.memory)
	return err
}

func (b *body) readIntoFile(from io.Reader) error {
	file, err := os.CreateTemp("", "hookmend-body-")
	if err != nil {
		return fmt.Errorf("%w: %w", errTempFile, err)
	}
	b.file = file
	// Removing the open file means that a crash leaves nothing behind. Windows refuses, so release tries again.
	_ = os.Remove(file.Name())
	_, err = io.CopyBuffer(b, from, make([]byte, 16<<10))
	return err
}

// Write adds to the temporary file, within the disk budget.
func (b *body) Write(p []byte) (int, error) {
	hasRoom := b.budgets.disk.TryAcquire(int64(len(p)))
	if !hasRoom {
		return 0, fmt.Errorf("%w: 1 GB of bodies is there already", errTempFile)
	}
	b.diskBytes += int64(len(p))
	n, err := b.file.Write(p)
	if err != nil {
		return n, fmt.Errorf("%w: %w", errTempFile, err)
	}
	return n, nil
}

// load returns a verified body's bytes. If they are in a file, it waits until there is room in memory.
func (b *body) load(ctx context.Context) ([]byte, error) {
	if b.file == nil {
		return b.memory, nil
	}
	if err := b.budgets.verifiedMemory.Acquire(ctx, b.diskBytes); err != nil {
		return nil, errors.New("too many large deliveries are waiting for the ledger")
	}
	b.verifiedBytes = b.diskBytes
	content := make([]byte, b.diskBytes)
	_, err := b.file.ReadAt(content, 0)
	return content, err
}

func (b *body) release() {
	if b.file != nil {
		_ = b.file.Close()
		_ = os.Remove(b.file.Name())
	}
	b.budgets.unverifiedMemory.Release(b.unverifiedBytes)
	b.budgets.verifiedMemory.Release(b.verifiedBytes)
	b.budgets.disk.Release(b.diskBytes)
}
