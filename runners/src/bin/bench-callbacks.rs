fn main() -> std::process::ExitCode {
    accelrig::main(Some("bench-callbacks"))
}
