//! The page of a fix.

use super::{COPY_STORED, browse};
use crate::support::Scratch;

#[test]
fn a_written_model_that_is_exact_is_drawn_under_the_limit() {
    let scratch = Scratch::new();
    scratch.run(COPY_STORED).succeeds();
    browse(
        &scratch,
        "
        with drawn('fix.json') as page:
            figure = chart(page, 'Error against the nodes kept')
            [ring], [limit] = marks(figure, '.rings circle'), marks(figure, '.limit line')
            before, after = marks(figure, '.dots circle')
            assert_allclose(ring, after, atol=1)
            assert before[1] < limit[1] < ring[1]
            assert tip_at(page, ring) == '1 node kept, 0.0% of the work\\nrelative L2 0'
            assert texts(figure, '.y text')[0] == '≤ 1e-8'
        ",
    );
}
