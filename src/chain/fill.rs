//! Types that a reply is read into field by field, in place. An EVM transaction is too large to be built and then moved.

use serde::de::IgnoredAny;

use super::json::Json;
use super::list::{self, List};
use super::malformed;
use crate::pool::Fault;

/// What a reply leaves out keeps its default.
pub trait Fill<'a>: Default {
    /// Takes one value.
    fn fill(&mut self, json: &mut Json<'a>) -> Result<(), Fault>;

    /// The same, into a new one.
    fn read(json: &mut Json<'a>) -> Result<Self, Fault> {
        let mut value = Self::default();
        value.fill(json).map(|()| value)
    }
}

impl Fill<'_> for IgnoredAny {
    fn fill(&mut self, json: &mut Json) -> Result<(), Fault> {
        json.skip()
    }
}

impl<'a, T: Fill<'a>> Fill<'a> for Option<T> {
    fn fill(&mut self, json: &mut Json<'a>) -> Result<(), Fault> {
        json.nullable(T::read).map(|value| *self = value)
    }
}

impl<'a, T: Fill<'a>> Fill<'a> for List<T> {
    fn fill(&mut self, json: &mut Json<'a>) -> Result<(), Fault> {
        self.0.clear();
        let item = |json: &mut Json<'a>| {
            list::charge(size_of::<T>()).map_err(malformed)?;
            self.0.push_mut(T::default()).fill(json)
        };
        json.nullable(|json| json.array(item)).map(drop)
    }
}

/// Declares a struct that is filled from an object, each field after its name in the reply. Other names are passed over.
macro_rules! object {
    ($(#[$about:meta])* $name:ident<$life:lifetime $(, $item:ident)?> { $($key:literal $field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Default)]
        pub struct $name<$life $(, $item)?> {
            $(pub $field: $type,)*
        }

        impl<$life $(, $item: $crate::chain::fill::Fill<$life>)?> $crate::chain::fill::Fill<$life>
            for $name<$life $(, $item)?>
        {
            fn fill(&mut self, json: &mut $crate::chain::json::Json<$life>) -> Result<(), $crate::pool::Fault> {
                json.object(|json, name| match name {
                    $($key => $crate::chain::fill::Fill::fill(&mut self.$field, json),)*
                    _ => json.skip(),
                })
            }
        }
    };
}
pub(super) use object;
