package standin

import (
	"cmp"
	"time"

	"holdco/internal/models"
	"holdco/internal/replies"
)

// lookBack is how far back, in parts of the prompt, Anthropic searches from a cache_control mark for a cached prefix.
const lookBack = 20

// cacheMarks maps the index of each part that has a cache_control mark to the lifetime that the mark asks for.
func (r *Request) cacheMarks() map[int]time.Duration {
	marks := map[int]time.Duration{}
	for i, p := range r.parts {
		if p.cacheFor > 0 {
			marks[i] = p.cacheFor
		}
	}
	if mark, last := r.JSON["cache_control"], len(r.parts)-1; mark != nil && marks[last] == 0 {
		marks[last] = lifetime(mark)
	}
	return marks
}

// useCache imitates a provider's prompt cache, and returns how many of the prompt's tokens were read from it, written to it, or
// neither. It reads the longest cached prefix, and caches longer ones. Claude caches only where the request has cache_control
// marks, and other models cache automatically. forAnHour is how many of the written tokens go to the more expensive one-hour cache.
// The caller holds mu.
func (s *Server) useCache(r *Request) (u replies.Usage, forAnHour int) {
	marks, now := r.cacheMarks(), time.Now()
	isAutomatic := r.model.Maker != models.Anthropic
	key, size, cached, cachedForAnHour := digest(r.Provider, r.Model, text(r.JSON["speed"])), 0, 0, 0
	for i, p := range r.parts {
		key, size = digest(key, p.text), size+p.tokens
		isSought := isAutomatic
		for mark := range marks {
			isSought = isSought || i <= mark && mark-i <= lookBack
		}
		if isSought && s.cache[key].After(now) {
			u.CacheRead = size
		}
		if size < r.model.MinCached || !isAutomatic && marks[i] == 0 {
			continue
		}
		s.cache[key], cached = now.Add(cmp.Or(marks[i], lifetime(nil))), size
		if marks[i] == time.Hour {
			cachedForAnHour = size
		}
	}
	if r.model.Prices.CacheWrite > 0 {
		u.CacheWrite = max(0, cached-u.CacheRead)
	}
	u.Input = size - u.CacheRead - u.CacheWrite
	return u, min(u.CacheWrite, max(0, cachedForAnHour-u.CacheRead))
}

// tier returns the speed or service tier at which the request is billed, or "" for the standard price.
func (r *Request) tier() string {
	if tier := cmp.Or(text(r.JSON["speed"]), text(r.JSON["service_tier"])); r.model.Tiers[tier] != 0 {
		return tier
	}
	return ""
}

func (r *Request) cost(u replies.Usage, forAnHour int) float64 {
	p := r.model.Prices
	input := float64(u.Input)*p.Input + float64(u.CacheRead)*p.CacheRead + float64(u.CacheWrite-forAnHour)*p.CacheWrite + float64(forAnHour)*2*p.Input
	output := float64(u.Output) * p.Output
	if r.model.LongPrompt > 0 && u.Prompt() > r.model.LongPrompt {
		input, output = input*2, output*1.5
	}
	factor := cmp.Or(r.model.Tiers[r.tier()], 1)
	if r.JSON["inference_geo"] == "us" {
		factor *= 1.1
	}
	return (input + output) * factor / 1e6
}
