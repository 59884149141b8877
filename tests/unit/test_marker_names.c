/* Entry methods' names. The wrappers' are as Charm++'s translator spells them. */
#include "unit.h"

#include "base/alloc.h"
#include "symbols/charm_name.h"

static void wrappers_give_their_methods_names(void **state)
{
    static const char *const cases[][2] = {
        {"CkIndex_Main::_call_Main_CkArgMsg", "Main::Main"},
        {"CkIndex_Cell::_call_swap_halo_marshall12", "Cell::swap_halo"},
        {"CkIndex_Cell::_call_redn_wrapper_done_void", "Cell::done"},
        {"CkIndex_Cell::_callthr_run_void", "Cell::run [threaded]"},
        {"CkIndex_Cell::_call_take_my_message", "Cell::take_my_message"},
        {"md::CkIndex_Box<int>::_call_put_marshall3<a_b>", "md::Box<int>::put<a_b>"},
        {"CkIndex_Cell::_call", "Cell::"},
        {"CkIndex_Cell::__register", "CkIndex_Cell::__register"},
    };
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        char *name = charm_name(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
        free(name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(wrappers_give_their_methods_names)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
