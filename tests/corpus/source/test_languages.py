"""Every way of defining a function. `«name»` marks a function's first line, and `¶` its last."""

import re

import pytest
from helpers import tree

from codedsi_jax import read_corpus
from codedsi_jax.corpus.records import first_paragraph
from codedsi_jax.corpus.source.syntax import comment_text

SAMPLES = {
    "a.go": """package a

// Not a doc.

// Adds two
// numbers.
//
// More.
func Add(a int) string {«Add»
    f := func() {} // Note.
    return "a//b"
}¶
func (s *Stack[T]) Push(v T) {}«Stack.Push»¶
func (Point) Norm() {}«Point.Norm»¶
func Map[T any](v T) {}«Map»¶
var Handler = func() {}«Handler»¶
var (
    other = func() {}«other»¶
)
""",
    "A.java": """class A<T> {
    int x; // Not a doc.
    A() {}«A.A»¶
    /**
     * Adds two {@code numbers}.
     * @param a more
     */
    @Override«A.add»
    public <U> String add(int a) {
        new Runnable() { public void run() {} }; // Note.«A.add.run»¶
        return "a//b";
    }¶
    static Runnable task = () -> {};«A.task»¶
    interface I { void none(); default void some() {} }«A.I.some»¶
    enum E { ONE { int value() { return 1; } } }«A.E.ONE.value»¶
    record R(int x) { R {} }«A.R.R»¶
}
""",
    "a.js": """function plain() {}«plain»¶
async function* many() {}«many»¶
export const arrow = async (a) => a;«arrow»¶
var first = function named() {},«first»¶
    second = () => {};«second»¶
Shape.prototype.area = function () {};«Shape.area»¶
module.exports.run = () => {};«run»¶
const api = { get() {},«api.get»¶
    "put": function () {} };«api.put»¶
const Row = memo(() => <b>1</b>);«Row»¶
(function start() {})();«start»¶
export default function () {}«default»¶
class A {
    /** Adds two numbers. */
    static async add(a) {«A.add»
        [1].map((x) => x); // Note.
        return "a//b";
    }¶
    get size() {}«A.size»¶
    #hidden() {}«A.#hidden»¶
    click = () => {}«A.click»¶
}
""",
    "a.ts": """interface I { none(): void }
declare function none(): void;
/** Adds two numbers. */
export function add(a: string): string;«add»
export function add(a: any): any {
    return "a//b"; // Note.
}¶
export const typed: F = <T>(a: T) => a;«typed»¶
namespace N { export function inner() {} }«N.inner»¶
abstract class A {
    abstract none(): void;
    constructor(private x: number) {}«A.constructor»¶
    @Get("/")«A.list»
    list() {}¶
    private click = (): void => {}«A.click»¶
}
""",
    "a.tsx": """// Adds two numbers.
export const Sum = (p: Props) => <a href="a//b">{/* Note. */}</a>;«Sum»¶
""",
    "a.php": """<html><?php
namespace App;
function plain() {}«plain»¶
$short = fn($a) => $a;«short»¶
interface I { function none(); }
trait T { function mixed() {} }«T.mixed»¶
enum E { case A; public function label() {} }«E.label»¶
class A {
    /**
     * Adds two numbers.
     *
     * @return string
     */
    #[Pure]«A.add»
    public static function add($a) {
        return "a//b"; # Note.
    }¶
}
""",
    "a.rb": """module M
  class A::B
    # Adds two numbers.
    # @param a [Integer]
    def add(a)«M.A.B.add»
      "a//b" # Note.
    end¶
    def self.make; end«M.A.B.make»¶
    def empty? = true«M.A.B.empty?»¶
    def size=(a); end«M.A.B.size=»¶
    def <=>(a); end«M.A.B.<=>»¶
    private def hidden; end«M.A.B.hidden»¶
    class << self
      def shared; end«M.A.B.shared»¶
    end
    define_method(:dynamic) { 1 }«M.A.B.dynamic»¶
    DOUBLE = ->(a) { a * 2 }«M.A.B.DOUBLE»¶
  end
end
def Other.call; end«Other.call»¶
""",
    "a.c": """int none(void);
/* Adds two numbers. */
static const char **«add»
add(int a)
{
    return "a//b"; // Note.
}¶
#ifdef X
void (*handler(int a))(int) { return 0; }«handler»¶
#endif
int old(a) int a; { return a; }«old»¶
""",
    "a.h": """namespace n {
class A {
 public:
  A() : x(1) {}«n.A.A»¶
  A(A&&) = default;
  ~A() {}«n.A.~A»¶
  bool operator<(A a) const { return true; }«n.A.operator<»¶
  operator bool() const { return true; }«n.A.operator bool»¶
  friend void swap(A& a) {}«n.A.swap»¶
  void none();
};
/// \\brief Adds two numbers.
template <class T>«n.B.add»
const T& B<T>::add(T a) {
  return "a//b"; // Note.
}¶
auto twice = [](int a) { return 2 * a; };«n.twice»¶
}
void guarded() try {} catch (...) {}«guarded»¶
""",
    "A.cs": """namespace N;
class A<T> {
    A() {}«A.A»¶
    ~A() {}«A.~A»¶
    /// <summary>
    /// Adds two <paramref name="numbers"/>.
    /// </summary>
    /// <param name="a">More</param>
    [Pure]«A.Add»
    public string Add<U>(int a) {
        int Local() => 1; // Note.«A.Add.Local»¶
        return "a//b";
    }¶
    int Plain { get; set; }
    int Size => 1;«A.Size»¶
    int Both { get { return 1; } set {} }«A.Both»¶
    int this[int i] => i;«A.this»¶
    public static A operator +(A a, A b) => a;«A.operator+»¶
    public static implicit operator int(A a) => 1;«A.operator int»¶
    Func<int> make = () => 1;«A.make»¶
    interface I { void None(); }
}
""",
    "a.rs": """//! Not a doc.
fn plain() {}«plain»¶
impl<T> Display for Stack<T> {
    /// Adds two numbers.
    ///
    /// More.
    #[inline]«Stack.add»
    pub async fn add(&self) -> &str {
        fn inner() {} // Note.«Stack.add.inner»¶
        "a//b"
    }¶
}
trait T { fn none(); fn some() {} }«T.some»¶
mod m { pub const unsafe extern "C" fn raw() {} }«m.raw»¶
""",
}


def write(folder, name, line_end="\n", opening=""):
    return tree(folder, {name: opening + re.sub("«.*?»|¶", "", SAMPLES[name]).replace("\n", line_end)})


@pytest.mark.parametrize(("line_end", "opening"), [("\n", ""), ("\r\n", "\ufeff")])
@pytest.mark.parametrize("name", SAMPLES)
def test_names_and_lines(tmp_path, name, line_end, opening):
    expected, started = [], []
    for number, line in enumerate(SAMPLES[name].split("\n"), 1):
        started += [(each, number) for each in re.findall("«(.*?)»", line)]
        expected += [(*started.pop(), number) for _ in range(line.count("¶"))]
    found = read_corpus(write(tmp_path, name, line_end, opening))
    assert sorted((each.name, each.start_line, each.end_line) for each in found) == sorted(expected)


@pytest.mark.parametrize("name", SAMPLES)
def test_docs_are_in_the_code_until_they_are_stripped(tmp_path, name):
    def documented(**options):
        (document,) = (each for each in read_corpus(write(tmp_path, name), **options) if each.docstring)
        assert document.docstring == "Adds two numbers."
        return [text in document.code for text in ("Adds two", "Note.", '"a//b"')]

    assert documented() == [True, True, True]
    assert documented(strip_docs=True) == [False, True, True]
    assert documented(strip_docs=True, strip_comments=True) == [False, False, True]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_syntax_error_loses_only_its_own_part(tmp_path, name):
    whole = {each.name for each in read_corpus(write(tmp_path, name))}
    (tmp_path / name).write_text((tmp_path / name).read_text() + "\n) ( = = {\n")
    assert {each.name for each in read_corpus(tmp_path)} == whole


@pytest.mark.parametrize(
    ("comments", "expected"),
    [
        (["/** Mails a@b.c now. @param a b */"], "Mails a@b.c now."),
        (["/** @inheritDoc */"], ""),
        (["// ------", "// Runs.", "//go:noinline"], "Runs."),
        (["/** Runs. */", "// eslint-disable-next-line"], "Runs."),
        (["=begin\nRuns a * b.\n=end"], "Runs a * b."),
    ],
)
def test_the_prose_of_a_comment(comments, expected):
    assert first_paragraph(comment_text(comments)) == expected
