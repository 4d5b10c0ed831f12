/** What an import of changes runs in the computer. The manual's page on workspaces describes the archive. */
import { computerPaths } from "../../schemas/frames.js";

/** In a repository of no settings and no attributes, so that bytes are taken as they are. */
const APPLY_PATCH = `
if [ -s "$incoming/changes.patch" ]; then
  plain=$(mktemp -d)
  mkdir "$plain/objects" "$plain/refs" "$plain/info"
  echo 'ref: refs/heads/main' > "$plain/HEAD"
  echo '* -text -filter -ident -working-tree-encoding' > "$plain/info/attributes"
  GIT_CONFIG_GLOBAL=/dev/null git --git-dir "$plain" --work-tree . apply --whitespace=nowarn "$incoming/changes.patch"
fi`;

/**
 * As a pull would, but on the index alone: the patch has brought the files. The branch follows the sender's if it has
 * no commits of its own, and is merged with it otherwise. A repository that cannot do so stays as it is.
 */
const FOLLOW_HISTORY = `
is_whole() { git rev-list --objects --quiet "$1" --not --all 2>/dev/null; }
follow() {
  git index-pack --stdin < "$incoming/history.pack" >/dev/null || return
  while read -r id ref; do
    if is_whole "$id"; then git update-ref "$ref" "$id"; fi
  done < "$incoming/refs"
  [ -f "$incoming/head" ] || return 0
  read -r new earlier branch < "$incoming/head"
  is_whole "$new" || return
  own=$(git rev-parse --verify -q HEAD)
  if [ -z "$own" ] || [ "$own" = "$earlier" ] || git merge-base --is-ancestor "$own" "$new"; then
    there=$(git rev-parse --verify -q "$branch")
    if [ -n "$branch" ] && git merge-base --is-ancestor "\${there:-$new}" "$new"; then
      git symbolic-ref HEAD "$branch"
    elif [ -n "$own" ] && [ "$branch" != "$(git symbolic-ref -q HEAD)" ]; then
      git update-ref --no-deref HEAD "$own"
    fi
  elif git merge-base --is-ancestor "$new" "$own"; then
    return 0
  else
    tree=$(git merge-tree --write-tree "$own" "$new") || return
    new=$(git commit-tree -p "$own" -p "$new" -m "Merge the commits that were sent to the session" "$tree") || return
  fi
  git read-tree -i -m $own "$new" 2>/dev/null || git read-tree "$new" || return
  git update-ref -m "import of changes" HEAD "$new"
}
if [ -f "$incoming/history.pack" ] && [ -d .git ]; then
  follow || echo "The files were merged, but the session's branch could not follow your commits."
fi`;

/** An entry of the index follows the sender's unless the agent has staged or committed a version of its own. */
const FOLLOW_INDEX = `
stage() {
  local -A held
  while IFS= read -r -d '' entry; do
    held["/\${entry#*$'\\t'}"]=\${entry%%$'\\t'*}
  done < <(git ls-files -z --stage)
  while IFS= read -r -d '' record; do
    path=\${record#* * * * }
    set -- \${record%"$path"}
    entry=(\${held["/$path"]:-- - 0})
    [ "\${entry[2]}" = 0 ] && [[ \${entry[1]} = "$3" || \${entry[1]} = "$4" ]] || continue
    if [ "$1" = HEAD ]; then printf '%s\\0' "$path" >> "$incoming/unstaged"
    elif [ "$2\${entry[1]}" = -- ]; then continue
    elif [ "$2" = - ]; then printf '0 %s\\t%s\\0' "\${entry[1]}" "$path" >> "$incoming/entries"
    else printf '%s %s\\t%s\\0' "$1" "$2" "$path" >> "$incoming/entries"
    fi
  done < "$incoming/staged"
  [ ! -f "$incoming/unstaged" ] || xargs -0 git --literal-pathspecs reset -q -- < "$incoming/unstaged" || return
  [ ! -f "$incoming/entries" ] || git update-index -z --index-info < "$incoming/entries"
}
if [ -s "$incoming/staged" ] && [ -d .git ]; then
  stage || echo "The files were merged, but the session's index could not follow yours."
fi`;

/** A new file that only the session ignores is marked as one to be added, so that the agent's edits to it are seen. */
const FOLLOW_IGNORE_RULES = `
if [ -f "$incoming/exclude" ] && [ -d .git ]; then
  mkdir -p .git/info
  mv -fT "$incoming/exclude" .git/info/exclude
fi
if [ -d .git ] && grep -qs '^new file mode' "$incoming/changes.patch"; then
  git apply --numstat -z "$incoming/changes.patch" | cut -z -f3- | git check-ignore -z --stdin |
    xargs -0r git --literal-pathspecs add --intent-to-add --force -- || true
fi 2>/dev/null`;

export const CHANGES_IMPORT_SCRIPT = `set -e
cd ${computerPaths.workspace}
incoming=$(mktemp -d)
tar --extract --gzip --file - --no-same-owner --directory "$incoming"${APPLY_PATCH}${FOLLOW_HISTORY}${FOLLOW_INDEX}${FOLLOW_IGNORE_RULES}
`;
