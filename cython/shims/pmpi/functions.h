/* Every MPI function that the shim intercepts. No include guard: the includer defines
 *
 *     CALL(name, arguments, handler, detail)    for MPI_name, and may define
 *     CALLS(name, arguments, handler, detail)   for MPI_name and its large-count twin MPI_name_c.
 *
 * `detail` goes to the handler; shim.h says what each handler makes of it. */

CALL(Init, 2, on_init, 0)
CALL(Init_thread, 4, on_init, 0)
CALL(Finalize, 0, on_finalize, 0)

#undef CALL
#undef CALLS
