(** The sloped, tube and quadratic theorems at work, which also shows that their hypotheses can be met.
    The state starts in [0, 1], halves at each step, and earns minus itself, twice.
    One cell per step proves the exact return, -3x/2. *)

From VerifiedBounds Require Import Sloped.
From VerifiedBounds Require Quadratic Tubes.

Definition halving : system vector :=
  Build_system vector (fun _ x r t y => r = - x O /\ t = false /\ y O = x O / 2)
    2 1 (conj Rlt_0_1 (Rle_refl 1)).

Definition line (m w : R) : form := {| middle := m; weights _ := w; error := 0 |}.
Definition ray (a : R) : plane := {| offset := 0; slope _ := a |}.
Definition unit_cell (a : R) : cell :=
  {| region := {| low _ := 0; high _ := 1 |}; centre _ := 0; planes := [ray a] |}.
Definition cells (k : nat) : list cell :=
  match k with 0%nat => [unit_cell (-3/2)] | 1%nat => [unit_cell (-1)] | _ => [] end.

Definition only_branch : branch := {|
  symbols := 1; domain := cube;
  state_form _ := line (1/2) (1/2); next_form _ := line (1/4) (1/4); reward_form := line (-1/2) (-1/2);
  state_range := cube; next_range := cube; reward_low := -1;
  may_end := false; may_continue := true
|}.

Lemma enclosed a k x r t y : inside 1 (region (unit_cell a)) x -> moves halving k x r t y ->
  exists w e, In w [only_branch] /\ describes 1 w e x r y /\ (if t then may_end w else may_continue w) = true.
Proof.
  intros within (-> & -> & halved). specialize (within O Nat.lt_0_1). simpl in within.
  exists only_branch, (fun _ => 2 * x O - 1). split; [left|split]; try reflexivity.
  split; unfold inside, encloses, dot; simpl; try (intros [|i] ?; [|lia]); lra.
Qed.

Ltac arithmetic := unfold form_floor, least, least_term, Rmin; simpl; destruct (Rle_dec _ _); lra.

Example halving_bound :
  let c := unit_cell (-3/2) in bounds halving 0 (inside 1 (region c)) (height 1 c (ray (-3/2))).
Proof.
  apply (planes_bound 1 halving cells (fun _ _ => [only_branch])); [|left; reflexivity..].
  intros [|[|k]] c p []; try contradiction; subst c; intros [<-|[]]; left; split; try apply enclosed;
    try (simpl; intros; lia).
  - intros x r y within (_ & _ & halved) _. specialize (within O Nat.lt_0_1). simpl in within.
    exists (unit_cell (-1)). split; [left; reflexivity|]. intros [|i] ?; [simpl; lra|lia].
  - intros w [<-|[]] [|]; discriminate.
  - intros w j [<-|[]] _ _ [<-|[]]. right. exists (ray (-1)).
    split; [left; reflexivity|]. apply jointly with cube; [apply from_domain | arithmetic].
  - intros w [<-|[]] _. left. arithmetic.
Qed.

(** The state's range before step [k] has this middle and this radius. *)
Definition half (k : nat) : R := match k with O => 1/2 | _ => 1/4 end.
Definition reachable (k : nat) (x : vector) : Prop := (k < 2)%nat /\ 0 <= x O <= 2 * half k.

Module ByTube.
Import Tubes.

Definition segment (state paid : R) : piece := {|
  symbols := 1;
  row := put (fun _ => line state state) 1 (line paid paid);
  range := {| low _ := -3/2; high _ := 1 |}
|}.
Definition after (k : nat) : piece :=
  match k with 0%nat => segment (1/2) 0 | 1%nat => segment (1/4) (-1/2) | _ => segment (1/8) (-3/4) end.

Ltac on_segment := unfold holds, inside, encloses, dot, point, put; simpl;
  split; [intros; lra | split; intros [|[|]] ?; simpl; lra || lia].

Example tube_bound : bounds halving 0 (reachable 0) (fun _ => -3/2).
Proof.
  apply (tube_return_bound 1 halving (fun k => [after k]) (fun k _ => [Build_branch (after (S k)) true true])).
  - intros k p x paid r t y [<-|[]] (e & small & _ & rows) (-> & -> & _) [|[= ->]]; [discriminate|].
    eexists. repeat split; [left; reflexivity | reflexivity |].
    generalize (small O ltac:(auto)) (rows O ltac:(auto)) (rows 1%nat ltac:(auto)).
    unfold encloses, dot, point, put; simpl; lra.
  - intros [|k] p x paid r y [<-|[]] (e & small & _ & rows) (-> & _ & halved) more; [|simpl in more; lia].
    eexists. repeat split; [left; reflexivity | reflexivity |]. exists (paid - x O). split; [simpl; lra|].
    exists (fun _ => e O). generalize (small O ltac:(auto)) (rows O ltac:(auto)) (rows 1%nat ltac:(auto)).
    unfold encloses, dot, point, put; simpl; intros. on_segment.
  - intros [|k] p w _ [<-|[]] _; simpl; lra.
  - intros k p w _ [<-|[]] _. eexists. split; [left; reflexivity | apply unchanged].
  - intros x (_ & within). simpl in within. eexists. split; [left; reflexivity|].
    exists 0. split; [lra|]. exists (fun _ => 2 * x O - 1). on_segment.
Qed.

End ByTube.

Module ByQuadratic.
Import Quadratic.

Definition halves (k : nat) : vector := fun _ => half k.
Definition value (k : nat) : matrix := outer one (fun _ => match k with O => 3/4 | _ => 1/4 end).
Definition step (k : nat) : enclosure :=
  {| entries := 2; cost := outer one (halves k); next_form _ _ := half k / 2; facts := []; goes_on := k =? 0 |}.

Lemma boxed k x : reachable k x -> in_box 1 halves halves k x.
Proof. intros (_ & ?) [|] ?; [unfold halves; lra | lia]. Qed.

Lemma described k x r t y :
  reachable k x -> moves halving k x r t y -> describes 1 halves halves k (step k) (position halves halves k x) x r y.
Proof.
  intros within (-> & _ & halved). split; [apply position_symbols, boxed, within | reflexivity | | | constructor].
  - unfold quad; simpl. unfold outer, halves. destruct k; simpl; lra.
  - intros _ [|] ?; [|lia]. unfold dot, halves. destruct k; simpl; lra.
Qed.

Example quadratic_bound : bounds halving 0 (reachable 0) (fun _ => - (3/2)).
Proof.
  apply (quadratic_return_bound 1 halving reachable halves halves value (fun k => [step k]))
    with (last := fun _ _ => 3/2).
  - intros k x r t y within move last. pose proof (described _ _ _ _ _ within move).
    destruct move as (_ & -> & _), last as [|[= ->]]; [discriminate|]. exists (step 1); simpl; eauto.
  - intros [|k] x r y within move more; [|simpl in more; lia]. pose proof (described _ _ _ _ _ within move).
    split; [|exists (step 0); simpl; eauto]. destruct move as (_ & _ & ?), within. split; simpl in *; [lia|lra].
  - intros k w [<-|[]]. apply as_it_is.
    destruct k; intros [|[|]] [|[|]] ? ?; try (simpl in *; lia); cbv -[Rplus Rmult Rminus Rdiv IZR]; lra.
  - apply boxed.
  - apply by_pivot with (3/8); [lia | lra |]. apply as_it_is. intros [|] [|] ? ?; try lia.
    cbv -[Rplus Rmult Rinv Rdiv Rmax IZR]. rewrite Rmax_left; lra.
Qed.

End ByQuadratic.
