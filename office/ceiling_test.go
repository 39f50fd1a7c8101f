package office_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officetest"
	"holdco/office/internal/rows"
)

// Firms with random prices and cache read weights hire, dismiss and overspend until no worker can send a request. The test adds up
// the bill independently of the office, and compares it with the ceiling.
func TestNoRequestIsAdmittedBeyondTheCeiling(t *testing.T) {
	for seed := range uint64(30) {
		random, s := rand.New(rand.NewPCG(seed, 12)), &story{t: t}
		price := &api.Price{Input: 1 + 9*random.Float64(), Output: 1 + 9*random.Float64(), CacheRead: 0.01 + 2*random.Float64(), CacheWrite: 1 + 9*random.Float64()}
		s.expect(fmt.Sprintf("staff {cache_read_weight: %v, max_cost: %v, prices: {anthropic/some-model: {input: %v, output: %v, cache_read: %v, cache_write: %v}}}",
			[]float64{0, 0.03, 1}[seed%3], []float64{0, 0.02}[seed%2], price.Input, price.Output, price.CacheRead, price.CacheWrite), "")
		ceiling, bill, ids := office.View(s).GetCeiling(), 0.0, []string{"ines", "noor", "priya", "tomas"}
		for i := range 12 {
			id := fmt.Sprint("kim-", i)
			s.expect(fmt.Sprintf("ines hire {name: Kim %d, role: engineer, budget: 1}", i), "Hired", "noor decide_check {worker: "+id+", decision: clear}", "cleared")
			ids = append(ids, id)
		}
		for range 200 {
			who := ids[random.IntN(len(ids))]
			if random.IntN(20) == 0 {
				s.play("ines dismiss {worker: " + who + ", reason: So.}")
			}
			if _, err := s.Do(office.AdmitModel{Worker: who, ID: "r"}); err != nil {
				continue
			}
			if spent := office.View(s).GetTokensSpent(); spent >= ceiling.GetTokens() || bill >= ceiling.GetCost() {
				t.Fatalf("seed %d: a request is admitted after %d tokens and $%v, with the ceiling %v", seed, spent, bill, ceiling)
			}
			// The ceiling assumes that every token is of the most expensive kind. Each firm here spends on just one kind of token, so that
			// some firms really meet that worst case.
			settle, n := office.SettleModel{Worker: who, ID: "r"}, 1+random.Int64N(600)
			switch seed % 5 {
			case 0:
				settle.Input, bill = n, bill+float64(n)*price.Input/1e6
			case 1:
				settle.Output, bill = n, bill+float64(n)*price.Output/1e6
			case 2:
				settle.CacheWrite, bill = n, bill+float64(n)*price.CacheWrite/1e6
			default:
				settle.CacheRead, bill = 30*n, bill+float64(30*n)*price.CacheRead/1e6
			}
			_, err := s.Do(settle)
			s.check(err)
		}
		if v := office.View(s); math.Abs(v.GetCost()-bill) > 1e-9 || !proto.Equal(v.GetCeiling(), ceiling) {
			t.Errorf("seed %d: the bill is $%v under %v, and the firm shows $%v under %v", seed, bill, ceiling, v.GetCost(), v.GetCeiling())
		}
		if v := office.View(s); v.GetTokensSpent() < ceiling.GetTokens()*9/10 && v.GetOutcome() != office.OutcomeCapped {
			t.Errorf("seed %d proves little, with only %d tokens spent", seed, v.GetTokensSpent())
		}
	}
}

func TestCeilingUnderABoardWithNoLimit(t *testing.T) {
	s, spec := &story{t: t, Firm: officetest.New()}, baseSpec()
	spec.Board, spec.Prices = &api.BoardSpec{Mode: "human"}, map[string]*api.Price{"anthropic/some-model": {Output: 1000}}
	_, err := s.Do(office.Kickoff{Spec: spec})
	s.check(errors.Join(err, s.Boot()))
	s.expect("ceiling", "at most 1,000 tokens and $1.00", "ceiling", "each budget that you approve raises this",
		"ines request_budget {amount: 9000, assumptions: a, team: b, phases: c}", "",
		"board approve {item: B1}", "", "ceiling", "at most 10,000 tokens and $10.00")

	s.Firm, spec.MaxCost = officetest.New(), 50
	_, err = s.Do(office.Kickoff{Spec: spec})
	s.check(err)
	s.expect("ceiling", "at most 1,000 tokens and $50.00", "ceiling", "raises the tokens")
}

func TestStoredFirmKeepsItsWeightOfZero(t *testing.T) {
	s := &story{t: t}
	s.expect("staff", "")
	// Store the spec as the first release did, with no default filled in for cache_read_weight. That leaves it at 0, so cache reads must
	// stay free.
	s.Rows[proto.MessageName(&rows.Founding{})]["firm"] = &rows.Founding{Spec: baseSpec()}
	s.expect("spend ines {input: 1, cacheread: 5000}", "", "money", "firm: 1 of", "ceiling", "no limit")
}

func TestForkGoesOnFromItsParentsCost(t *testing.T) {
	s := &story{t: t}
	s.expect("staff {max_cost: 5, prices: {anthropic/some-model: {output: 10000}, anthropic/cheap: {output: 1000}}}", "",
		"ines request_budget {amount: 1000, assumptions: a, team: b, phases: c}", "",
		"spend ines {output: 400}", "", "money", "$4.00")
	fork := func(s *story, change func(*api.FirmSpec)) (*story, error) {
		_, err := s.Do(office.AskCheckpoint{})
		s.check(err)
		return s.fork(0, change)
	}
	cheap, err := fork(s, func(spec *api.FirmSpec) { spec.Defaults.Model, spec.MaxCost = "anthropic/cheap", 100 })
	s.check(err)
	cheap.expect("money", "$4.00", "ceiling", "5,000 tokens and $8.60", "spend ines {output: 500}", "", "money", "$4.50")
	dear, err := fork(cheap, func(spec *api.FirmSpec) { spec.Defaults.Model, spec.MaxCost = "anthropic/some-model", 5 })
	s.check(err)
	dear.expect("money", "$4.50", "spend ines {output: 49}", "!capped", "spend ines {output: 2}", "Outcome capped")

	for want, change := range map[string]func(*api.FirmSpec){
		"anthropic/other has no price": func(spec *api.FirmSpec) { spec.Defaults.Model = "anthropic/other" },
		"has approved 2,000 tokens":    func(spec *api.FirmSpec) { spec.Board.MaxBudget = 1500 },
	} {
		if _, err := fork(s, change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
}
