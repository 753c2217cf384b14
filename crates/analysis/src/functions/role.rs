//! What a symbol's name says about its code.

use std::borrow::Cow;

/// What a function does to the stack, as far as its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Role {
    Plain,
    /// It only passes flow on: a PLT stub or a veneer.
    Stub,
    /// A retpoline or a return thunk, which stands for one indirect branch or return.
    Thunk,
    /// A stub that leads to the lazy resolver, which is one too, whatever its name.
    Binder,
    /// Its system call starts another program.
    Exec,
    /// It goes on with an exception after its caller has cleaned up, so that caller is left too.
    Unwinder,
}

impl Role {
    /// Whether it only passes flow on, so that its target takes its place.
    #[inline]
    pub(crate) fn is_stub(self) -> bool {
        matches!(self, Role::Stub | Role::Thunk | Role::Binder)
    }
}

/// The name of a symbol's function, and its role.
pub(super) fn interpret(symbol: &str) -> (Cow<'_, str>, Role) {
    if let Some(target) = target_of_veneer(symbol) {
        return (format!("{target}@plt").into(), Role::Stub);
    }
    let role = match symbol.trim_start_matches('_') {
        ".plt" => Role::Binder,
        "execve" | "execveat" | "fexecve" => Role::Exec,
        "Unwind_Resume" => Role::Unwinder,
        _ if symbol.ends_with("@plt") => Role::Stub,
        _ if is_thunk(symbol) => Role::Thunk,
        _ => Role::Plain,
    };
    (symbol.into(), role)
}

/// As GNU ld, LLD and armlink name them.
fn target_of_veneer(symbol: &str) -> Option<&str> {
    if symbol.starts_with("$Ven$") {
        return Some(symbol.split_once("$$")?.1);
    }
    let name = symbol.strip_prefix("__")?;
    let gnu = ["_veneer", "_from_thumb", "_from_arm"].iter().find_map(|suffix| name.strip_suffix(suffix));
    gnu.or_else(|| {
        let (kind, target) = name.split_once("Thunk_")?;
        ["AArch64", "ARM", "Thumb"].iter().any(|isa| kind.starts_with(isa)).then_some(target)
    })
}

/// As GCC, Clang and Linux's `arch/x86/lib/retpoline.S` name them.
fn is_thunk(symbol: &str) -> bool {
    matches!(symbol, "__x86_return_thunk" | "retbleed_return_thunk" | "its_return_thunk")
        || symbol.starts_with("__llvm_retpoline")
        || symbol.strip_prefix("__x86_indirect_").is_some_and(|rest| rest.contains("thunk"))
        || symbol.starts_with("srso_") && (symbol.ends_with("return_thunk") || symbol.ends_with("safe_ret"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stubs_and_thunks_have_their_roles() {
        let names = ["__f_veneer", "__x86_indirect_its_thunk_rax", "srso_alias_safe_ret", "f", "f.cold"];
        let roles = [Role::Stub, Role::Thunk, Role::Thunk, Role::Plain, Role::Plain];
        assert_eq!(names.map(|name| interpret(name).1), roles);
    }
}
