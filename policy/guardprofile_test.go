package policy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"holdco/policy"
	"holdco/policy/profilefile"
)

func TestGuard(t *testing.T) {
	// The profile extends builtin:guard twice, as happens when two of a profile's bases both extend it.
	file := filepath.Join(t.TempDir(), "mine.yaml")
	if err := os.WriteFile(file, []byte("extends: [builtin:guard, builtin:guard]\nrules: {action: allow, exec: dropdb, args: ^scratch$}"), 0o644); err != nil {
		t.Fatal(err)
	}
	profile, err := profilefile.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	if want := 1 + strings.Count(profilefile.GuardText, "- id:"); len(profile.GetRules()) != want {
		t.Errorf("there are %d rules, want %d", len(profile.GetRules()), want)
	}
	p, err := policy.Compile([]policy.Layer{{Name: "profile", Rules: profile.GetRules()}}, policy.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for rule, lines := range map[string][]string{
		"guard-delete": {
			"rm -rf /", "/bin/rm -fr /*", "rm -r -f //", "rm -Rf /.", "rm --recursive --force /", "rm / -rf", "rm -rf --no-preserve-root /",
			"rm -rf -- /", "rm -rf build /", "rm -rf /bin /dev /etc", "rm -rf /usr/", "rm -rf ~", "rm -rf ~/", "rm -rf ~/*", "rm -rf /home",
			"rm -rf /home/worker", "rm -r /home/worker/.", "rm -rf /home/worker/..", "rm -rf /root", "rm -rf /Users/ann", "rm -rf /home/*",
			"find / -delete", "find /home/worker -mindepth 1 -delete", "find ~ -exec rm -f {} +",
		},
		"guard-disk": {"dd if=/dev/zero of=/dev/sda", "mkfs.ext4 /dev/nvme0n1p1"},
		"guard-destroy": {
			"terraform destroy", "terraform -chdir=infra destroy -auto-approve", "terraform apply -auto-approve -destroy", "tofu destroy",
			"terragrunt run-all destroy", "pulumi destroy --yes",
		},
		"guard-force-push": {
			"git push -f", "git push --force origin main", "git push origin main --force", "git push -uf origin x", "git push --force-with-lease",
			"git push origin +main", "git -C repo push -f", "git -c user.name=A B push --mirror",
		},
		"guard-drop-database": {
			"dropdb app", "psql -c DROP DATABASE app", "psql -cdrop database app", "mysql -e drop  schema app;", "mysqladmin -u root drop app",
			"mongosh --eval db.dropDatabase()", "redis-cli FLUSHALL",
		},
		"guard-production": {
			"psql -h prod-db.example.com", "psql --host=db.production.internal", "psql postgres://app@db-prod:5432/app", "psql -d app_production",
			"psql app_production", "mysql -hprod1 -u app", "mongosh mongodb+srv://cluster.PROD.example.net", "pg_dump host=prod dbname=app",
		},
		"": {
			"rm -rf node_modules", "rm -rf ./build dist", "rm -rf /tmp/x", "rm -rf /workspace/app/", "rm -rf /home/worker/project", "rm -rf ~/.cache",
			"rm -rf /var/tmp/x", "rm -rf *", "rm -rf build/ bin/", "rm -f /home/notes", "rm -rf /usr-notes", "ls -R /", "find / -name x",
			"find /home/worker -name *.pyc -delete", "dd if=/dev/zero of=disk.img", "dd if=/dev/sda of=copy",
			"terraform plan", "terraform plan -destroy", "terraform apply", "terraform apply -destroy=false", "terraform workspace select destroy",
			"git push", "git push -u origin fix-f", "git push --follow-tags", "git fetch -f", "git commit -m never push -f", "git checkout -f main",
			"psql -h localhost -d app_test", "psql -c select * from products", "psql -d products", "psql -h preprod.example.com",
			"psql -f prod.sql app", "psql -c drop table scratch", "redis-cli get flushall_count", "echo drop database", "npm run build:prod",
		},
		"allow exec dropdb args ^scratch$": {"dropdb scratch"},
	} {
		for _, line := range lines {
			words := strings.Split(line, " ")
			d := p.Exec(words[0], words[1:], time.Now())
			if guarded := strings.HasPrefix(rule, "guard"); d.Rule != rule || guarded != (d.Action == policy.Deny) || guarded != (d.Layer == "profile guard") {
				t.Errorf("%s: got %+v, want the rule %q", line, d, rule)
			}
		}
	}
}
